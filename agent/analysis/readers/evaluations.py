"""Reads the evaluation.json that `evaluate` saves in a run's directory."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.analysis.readers.configs import protocol_of
from agent.analysis.readers.text import read_text
from agent.errors import BadInput

EVALUATION = "evaluation.json"


def evaluation_file(game: str | None, curve: bool) -> str:
    """The file's name. Give `game` if the run had several games, and `curve` for `--which all`."""
    return ".".join(filter(None, ["evaluation", game, "curve" * curve, "json"]))


@dataclass(frozen=True)
class Evaluation:
    mean: float
    agent_steps: int  # how long the evaluated agent had trained
    protocol: Mapping[str, Any]
    episodes: int | None = None
    greedy: bool = False
    of_best: bool = False  # whether the run's best checkpoint played, rather than its latest
    helped: bool = False  # whether a person took over from the agent for some steps
    capped: tuple[float, ...] = ()  # the scores of the episodes that reached the frame cap
    curve: tuple[tuple[int, float], ...] = ()  # (steps, mean score) of each evaluated checkpoint


def read_evaluation(path: Path, game_count: int = 1) -> Evaluation:
    """Read the file. Steps are divided by `game_count`, to give one game's share of the run."""
    text = read_text(path, 1 << 26)
    try:
        saved = json.loads(text)
        if not math.isfinite(mean := float(saved["mean"])):
            raise ValueError(f"its mean is {mean}")
        scores = [float(score) for score in saved.get("scores", ())]
        # The file says only how many episodes were capped. They must be the longest ones.
        longest_first = sorted(
            zip(saved.get("lengths", scores), scores, strict=False), reverse=True
        )
        return Evaluation(
            mean=mean,
            agent_steps=int(saved["agent_steps"]) // game_count,
            protocol=protocol_of(saved["protocol"], path),
            episodes=len(scores) or None,
            greedy=bool(saved["protocol"].get("greedy")),
            of_best=bool(saved.get("best", str(saved.get("which")).startswith("best"))),
            helped=bool(saved.get("human_steps")),
            capped=tuple(score for _, score in longest_first[: int(saved.get("capped", 0))]),
            curve=tuple(
                (int(point["agent_steps"]) // game_count, float(point["mean"]))
                for point in saved.get("curve", ())
            ),
        )
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as why:
        cause = f"it has no {why}" if isinstance(why, KeyError) else why
        raise BadInput(f"{path} is not an evaluation ({cause}): run evaluate again.") from None
