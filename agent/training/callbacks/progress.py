"""The progress bar of training, with the score, its trend, the entropy and the losses."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence

from agent.display.terminal import ProgressBar
from agent.messages import note
from agent.playing.evaluation import reference_for
from agent.scores.stats import CURRENT_SHARE
from agent.scores.yardstick import expected_score
from agent.training.callbacks import Callback
from agent.training.run import Run
from envs.names import title
from envs.scores import without_human_score

_SHOWN = {"policy_entropy": "entropy", "policy_loss": "policy loss", "value_loss": "value loss"}
_MAX_TREND_POINTS = 12
_BLOCKS, _ASCII_BLOCKS = "▁▂▃▄▅▆▇█", "_.-=^"


class ProgressDisplay(Callback):
    def __init__(self) -> None:
        self._open = contextlib.ExitStack()
        self._trend: list[float] = []  # the score at every `_stride`-th redraw
        self._stride, self._redraws = 1, 0

    def on_start(self, run: Run) -> None:
        if run.spaces.own_actions and (games := without_human_score(run.config.games)):
            note(f"{title(games[0])} has no human score, so the joint score is of raw scores.")
        self._bar = self._open.enter_context(ProgressBar(run.steps, run.config.last_step))

    def on_update(self, run: Run) -> None:
        if self._bar.due:
            self._draw(run)

    def _draw(self, run: Run) -> None:
        stats, metrics = run.stats, run.metrics
        score = stats.current_score
        if run.games:
            self._extend_trend(score)
        details = [  # a loss is NaN until the learner's first gradient step
            f"{label} {metrics[name]:.3g}"
            for name, label in _SHOWN.items()
            if not math.isnan(metrics.get(name, math.nan))
        ]
        if len(self._trend) > 1:
            details.insert(0, f"trend {sparkline(self._trend)} from {self._trend[0]:,.1f}")
        # Where episodes are long, the score is old news, and the unfinished ones show more.
        if stats.mean_length * stats.envs_at_once > CURRENT_SHARE * run.steps and has_unfinished(
            run
        ):
            details.insert(0, f"unfinished episodes score {stats.unfinished_score:z,.1f} so far")
        if words := standing(run):
            details.insert(0, words)
        if by_game := stats.mean_by_game:
            own = [f"{game} {mean:,.1f}" for game, mean in by_game.items() if not math.isnan(mean)]
            self._bar.update(
                run.steps, f"joint score {score:.3f}" if own else score, "  ".join(own)
            )
        elif not run.games and has_unfinished(run):
            so_far = f"score so far {stats.unfinished_score:z,.1f}"
            self._bar.update(run.steps, so_far, "  ".join(["no episode has ended yet", *details]))
        else:
            self._bar.update(run.steps, score, "  ".join(details))

    def on_end(self, run: Run) -> None:
        self._open.close()

    def _extend_trend(self, score: float) -> None:
        """Add `score` to the trend's small chart. Past 12 points, every other one is dropped."""
        if self._redraws % self._stride == 0:
            self._trend.append(score)
        self._redraws += 1
        if len(self._trend) > _MAX_TREND_POINTS:
            self._trend, self._stride = self._trend[::2], 2 * self._stride


def has_unfinished(run: Run) -> bool:
    """Whether there is a score of unfinished episodes to show. ARS plays only whole episodes."""
    return not math.isnan(run.stats.unfinished_score) and not run.spaces.own_actions


def standing(run: Run) -> str:
    """Text such as "40% of human (preset best: 55%)". Both scores are at the run's current step."""
    spec = run.config.game_spec()
    if not run.games or not (reference := reference_for(spec)):
        return ""
    text = f"{reference.normalize(run.stats.current_score):z.0%} of human"
    if (expected := expected_score(spec, run.steps)) is not None:
        text += f" (preset best: {reference.normalize(expected):z.0%})"
    return text


def sparkline(values: Sequence[float]) -> str:
    unicode = (sys.stdout.encoding or "utf").lower().startswith("utf")
    blocks, low = _BLOCKS if unicode else _ASCII_BLOCKS, min(values)
    span = max(values) - low
    heights = ((value - low) / span if span else 0.0 for value in values)
    return "".join(blocks[round(each * (len(blocks) - 1)) if each > 0 else 0] for each in heights)


@contextlib.contextmanager
def restore_progress() -> Iterator[Callable[[int, int], None]]:
    """Yields a callback that shows a progress bar while a resumed run restores its environments."""
    bar: ProgressBar | None = None

    def show(done: int, total: int) -> None:
        nonlocal bar
        bar = bar or opened.enter_context(ProgressBar(done, total))
        bar.update(done, "restoring the environments")

    with contextlib.ExitStack() as opened:
        yield show
