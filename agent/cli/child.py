"""A command in a child process: one run of a sweep, or a call from `agent.api`."""

from agent.cli.main import main
from envs.processes import enter_child

if __name__ == "__main__":
    raise SystemExit(main(enter_child()))
