"""The same as `atari-agent train`."""

import sys

from agent.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
