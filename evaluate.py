"""The same as `atari-agent evaluate`."""

import sys

from agent.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
