"""The evaluation.json that `evaluate` keeps with a run."""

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
    """`game` is the title of one of a run's several. A `curve` is of all its kept agents."""
    return ".".join(filter(None, ["evaluation", game, "curve" * curve, "json"]))


@dataclass(frozen=True)
class Evaluation:
    mean: float
    agent_steps: int  # of the agent that played
    protocol: Mapping[str, Any]
    games: int | None = None
    greedy: bool = False
    of_best: bool = False  # of the run's best checkpoint, not its latest
    helped: bool = False  # a person played some of the steps
    capped: tuple[float, ...] = ()  # the scores of the games that ran into the frame cap
    curve: tuple[tuple[int, float], ...] = ()  # the steps and the mean of each kept agent


def read_evaluation(path: Path, game_count: int = 1) -> Evaluation:
    """If the agent played several games, the steps are those of each."""
    text = read_text(path, 1 << 26)
    try:
        saved = json.loads(text)
        if not math.isfinite(mean := float(saved["mean"])):
            raise ValueError(f"its mean is {mean}")
        scores = [float(score) for score in saved.get("scores", ())]
        # The file only counts the capped games. They are the longest.
        longest_first = sorted(
            zip(saved.get("lengths", scores), scores, strict=False), reverse=True
        )
        return Evaluation(
            mean=mean,
            agent_steps=int(saved["agent_steps"]) // game_count,
            protocol=protocol_of(saved["protocol"], path),
            games=len(scores) or None,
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
