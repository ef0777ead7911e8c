"""How well a run plays: its running score, its best agent, and what to expect of a game."""
