"""The process of one run of a sweep."""

from agent.cli.main import main
from envs.processes import enter_child

if __name__ == "__main__":
    raise SystemExit(main(enter_child()))
