"""From folders to the runs that a plot or a table may treat as seeds, and what to warn of."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.analysis import seeds
from agent.analysis.grouping import Groups, group_runs, keep_methods, runs_of
from agent.analysis.lengths import at_equal_length
from agent.analysis.logs import Run, load_runs
from agent.analysis.options import ReadingOptions
from agent.analysis.protocols import protocols_of
from agent.analysis.readers.evaluations import Evaluation, evaluation_file, read_evaluation
from agent.analysis.readers.metrics import EVALUATION_MEANS
from agent.analysis.words import listing, printable
from agent.errors import BadInput


@dataclass(frozen=True)
class Selection:
    groups: Groups
    protocols: list[str]
    warnings: list[str]
    doubted: set[str]  # the methods whose figures one of the warnings puts in doubt


def select_runs(folders: Sequence[str], options: ReadingOptions) -> Selection:
    warnings: list[str] = []
    runs = load_runs(
        folders, options.env, warnings.append, options.needs_training_score, options.tag
    )
    if options.by_evaluation:
        runs = _evaluated(runs, not options.tabulated, warnings.append)
    runs = [dataclasses.replace(run, by_last_tenth=options.by_last_tenth) for run in runs]
    groups = group_runs(runs)
    if patterns := options.method_patterns:
        groups = keep_methods(groups, patterns)
    protocols = protocols_of(runs_of(groups), options.mix_protocols)
    groups = seeds.without_copies(groups, warnings.append)
    if options.at_equal_length:
        groups = at_equal_length(groups, options.length_unit, warnings.append)
    doubts = list(seeds.doubts(groups))
    warnings += [doubt.text for doubt in doubts]
    doubted = {method for doubt in doubts for method in doubt.methods}
    return Selection(groups, protocols, list(map(printable, warnings)), doubted)


def _evaluated(runs: Sequence[Run], curve: bool, warn: Callable[[str], None]) -> list[Run]:
    """The runs that have an evaluation, to be scored by it. A `curve` is of all kept agents."""
    found = [(run, _evaluation(run, curve)) for run in runs]
    cure = f"Run `atari-agent evaluate --checkpoint FOLDER{' --which all' * curve}`"
    if not any(evaluation for _, evaluation in found):
        name = evaluation_file(None, curve)
        raise BadInput(f"none of these runs has an {name} or evaluations.npz. {cure} first.")
    if missing := [run.path for run, evaluation in found if not evaluation]:
        warn(f"left out, since their evaluation is missing: {listing(missing)}. {cure}.")
    if stale := [
        f"{run.path} (step {evaluation.agent_steps:,} of {run.logged_steps:,})"
        for run, evaluation in found
        if evaluation and not evaluation.of_best
        if evaluation.agent_steps < (run.logged_steps or 0)
    ]:
        again = f" {cure} again." if any(run.ours for run in runs) else ""
        warn(f"an evaluation is older than its run's last step: {listing(stale)}.{again}")
    if helped := [run.path for run, evaluation in found if evaluation and evaluation.helped]:
        warn(f"a person played part of the evaluation of {listing(helped)}.")
    return [dataclasses.replace(run, evaluation=each) for run, each in found if each]


def _evaluation(run: Run, curve: bool) -> Evaluation | None:
    """Ours is the one that `evaluate` kept; another trainer's is the last that it logged."""
    if run.ours:
        count = run.config.game_count
        path = run.path / evaluation_file(run.config.game_title if count > 1 else None, curve)
        return read_evaluation(path, count) if path.exists() else None
    if series := run.metrics.series(*EVALUATION_MEANS):
        points = tuple(zip(map(int, series.steps), map(float, series.values), strict=True))
        return Evaluation(points[-1][1], points[-1][0], run.config.protocol, curve=points)
    if games := run.metrics.series("eval/episodic_return"):  # CleanRL's last; its steps count games
        mean, count = float(games.values.mean()), len(games.values)
        return Evaluation(mean, run.logged_steps or 0, run.config.protocol, count)
    return None
