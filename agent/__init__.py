"""atari-agent: teaches an agent to play Atari games from pixels."""
