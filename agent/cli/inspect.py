"""Print one JSON object that describes a checkpoint, or a run's latest checkpoint."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from agent.cli.flags import Parser
from agent.messages import warn
from agent.storage.finding import find_checkpoint


def run(arguments: Sequence[str]) -> int:
    parser = Parser("inspect", __doc__, "PATH")
    parser.add_argument("path", help="a checkpoint file or a run directory")
    checkpoint = find_checkpoint(Path(os.path.expanduser(parser.parse_args(arguments).path)), warn)
    description = {
        "path": str(checkpoint.path),
        "format_version": checkpoint.format_version,
        "agent_steps": checkpoint.agent_steps,
        "resumable": checkpoint.training is not None,
        "weights_sha256": checkpoint.weights_sha256(),
        "weight_count": sum(array.size for array in checkpoint.policy["weights"].values()),
        **vars(checkpoint.spaces),
        "config": checkpoint.config.saved_settings(checkpoint.spaces.pixels),
    }
    print(json.dumps(description, indent=2))
    return 0
