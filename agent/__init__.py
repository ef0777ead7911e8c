"""atari-agent: teaches an agent to play Atari games from pixels."""

__version__ = "0.3.0"
