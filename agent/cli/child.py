"""A command in a child process, for `agent.api`. Its outcome is written to a file of its own."""

import json
from typing import Any

from agent.cli import evaluate, train
from agent.cli.main import guarded
from agent.processes import enter_child


def serve(setup: dict[str, Any]) -> int:
    command, *flags = setup["arguments"]
    outcome: dict[str, object] = {}

    def run() -> int:
        if command == "train":
            return train.run(flags)
        return evaluate.run(flags, lambda report: outcome.update(result=report))

    def fail(status: int, message: str) -> int:
        outcome["error"] = message
        return status

    status = guarded(run, fail)
    with open(setup["outcome"], "w") as file:
        json.dump(outcome, file)
    return status


if __name__ == "__main__":
    raise SystemExit(serve(enter_child()))
