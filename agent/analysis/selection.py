"""Decides which runs may be averaged as seeds of one method, and warns of doubtful ones."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from agent.analysis.grouping import Groups, cells_of, differing_settings
from agent.analysis.logs import LoggedRun
from agent.analysis.readers.configs import RULES, UNNAMED, VARIANT
from agent.analysis.readers.evaluations import Evaluation, evaluation_file, read_evaluation
from agent.analysis.readers.folders import Warn
from agent.analysis.readers.metrics import EVALUATION_MEANS
from agent.analysis.words import listing, printable
from agent.display import summaries
from agent.errors import BadInput
from envs.protocol import GameSpec

Runs = Sequence[LoggedRun]
_LONGEST_LIFE = 400  # steps; with shorter episodes, a log might hold single lives, not all lives


def with_evaluations(runs: Runs, warn: Warn, curve: bool = False) -> list[LoggedRun]:
    """The runs with their saved evaluations attached; with `curve`, those of every checkpoint."""
    found = [(run, evaluation) for run in runs if (evaluation := _evaluation(run, curve))]
    advice = f"Run `atari-agent evaluate --checkpoint FOLDER{' --which all' if curve else ''}`"
    if not found:
        name = evaluation_file(None, curve)
        raise BadInput(f"none of these runs has an {name} or evaluations.npz. {advice} first.")
    evaluated = {id(run) for run, _ in found}
    if missing := [run.path for run in runs if id(run) not in evaluated]:
        warn(f"left out, since their evaluation is missing: {listing(missing)}. {advice}.")
    if stale := [
        f"{run.path} (step {evaluation.agent_steps:,} of {run.logged_steps:,})"
        for run, evaluation in found
        if not evaluation.of_best and evaluation.agent_steps < (run.logged_steps or 0)
    ]:
        again = f" {advice} again." if any(run.config.ours for run in runs) else ""
        warn(f"an evaluation is older than its run's last step: {listing(stale)}.{again}")
    if helped := [run.path for run, evaluation in found if evaluation.helped]:
        warn(f"a person played part of the evaluation of {listing(helped)}.")
    return [replace(run, evaluation=evaluation) for run, evaluation in found]


def _evaluation(run: LoggedRun, curve: bool) -> Evaluation | None:
    """A run's evaluation: the file that `evaluate` saved, or another trainer's last logged one."""
    if run.config.ours:
        count = run.config.game_count
        path = run.path / evaluation_file(run.config.game_title if count > 1 else None, curve)
        return read_evaluation(path, count) if path.exists() else None
    if series := run.metrics.series(*EVALUATION_MEANS):
        points = tuple(zip(map(int, series.steps), map(float, series.values), strict=True))
        return Evaluation(points[-1][1], points[-1][0], run.config.protocol, curve=points)
    if series := run.metrics.series("eval/episodic_return"):  # CleanRL logs this after training
        mean, episodes = float(series.values.mean()), len(series.values)
        return Evaluation(mean, run.logged_steps or 0, run.config.protocol, episodes)
    return None


def check_protocols(runs: Runs) -> None:
    """Refuse to compare runs played under different rules, such as sticky actions.

    All Atari runs must agree, whatever the game. Other runs must agree within each environment.
    """
    first_runs: dict[str, LoggedRun] = {}
    for run in runs:
        first = first_runs.setdefault("Atari" if run.config.atari else run.config.env, run)
        if protocol_in_words(run) != protocol_in_words(first):
            one, other = first.scored_protocol, run.scored_protocol
            keys = [key for key in one if one[key] != other[key]]
            # Name terminal_on_life_loss only as a last resort: it does not affect evaluations.
            key = min(keys, key=lambda key: key == "terminal_on_life_loss")
            values = ["the default" if each[key] is None else each[key] for each in (one, other)]
            raise BadInput(
                f"these runs have different protocols: {key} is {values[0]} in {first.path} and "
                f"{values[1]} in {run.path}.\nTake them separately, or give --mix_protocols."
            )


def protocol_in_words(run: LoggedRun) -> str:
    if run.config.env == UNNAMED:
        return "unknown"
    protocol = run.scored_protocol
    spec = GameSpec(run.config.env, run.config.atari, **{name: protocol[name] for name in RULES})
    parts = [summaries.protocol(spec)]
    parts += [f"{name} {protocol[name]}" for name in VARIANT if protocol[name]]
    if run.config.atari and not run.evaluation:  # an evaluation always plays through all lives
        parts.append(summaries.life_rule(protocol["terminal_on_life_loss"]))
    return printable(", ".join(parts))


def without_copies(groups: Groups, warn: Warn) -> Groups:
    """If several runs logged the same episodes, keeps only the one that trained longest."""
    originals: dict[tuple[object, ...], list[LoggedRun]] = defaultdict(list)
    copies: dict[int, str] = {}
    every = [(game, method, run) for game, method, runs in cells_of(groups) for run in runs]
    for game, method, run in sorted(every, key=lambda each: _progress(each[2]), reverse=True):
        name = method.rpartition("/")[2]  # backup/ppo may be a copy of runs/ppo
        alike = originals[game, name, run.config.seed, run.config.origin, *run.log.scores[:1]]
        if original := next((other for other in alike if _repeats(run, other)), None):
            copies[id(run)] = f"{run.path} repeats {original.path}"
        else:
            alike.append(run)
    if copies:
        warn(f"a copy is not another seed, and is left out: {listing(copies.values())}.")
    kept: Groups = {game: {} for game in groups}
    for game, method, run in every:
        if id(run) not in copies:
            kept[game].setdefault(method, []).append(run)
    return kept


def _progress(run: LoggedRun) -> tuple[int, int]:
    return len(run.log.scores), run.scored_steps or 0


def _repeats(run: LoggedRun, longer: LoggedRun) -> bool:
    """Whether `run` logged exactly the episodes with which `longer` begins."""
    pairs = (run.log.scores, longer.log.scores), (run.log.lengths, longer.log.lengths)
    if not all(np.array_equal(part, whole[: len(part)]) for part, whole in pairs):
        return False
    if run.config.seed is not None:
        return not differing_settings([run, longer])
    # With no seed logged, a copy must have varied episodes: two runs that never learn can match.
    return any((part != part[:1]).any() for part, _ in pairs)


def doubted_methods(groups: Groups, warn: Warn) -> set[str]:
    """Warns of each reason to distrust a mean over runs, and returns the methods concerned."""
    doubted = set()
    for reason, check in _DOUBTS.items():
        found = [(g, m, detail) for g, m, runs in cells_of(groups) if (detail := check(runs))]
        if found:
            warn(f"{reason}: {listing(f'{m} on {game} ({detail})' for game, m, detail in found)}.")
            doubted |= {method for _, method, _ in found}
    return doubted


def _repeated(values: Iterable[str | None]) -> str | None:
    return next((value for value, times in Counter(values).items() if value and times > 1), None)


def _same_seed(runs: Runs) -> str | None:
    return _repeated(f"seed {run.config.seed}" for run in runs if run.config.seed is not None)


def _same_origin(runs: Runs) -> str | None:
    return _repeated(run.config.origin for run in runs)


def _other_settings(runs: Runs) -> str:
    return listing(sorted(differing_settings(runs)))


def _unfinished_schedule(runs: Runs) -> str | None:
    budget = runs[0].config.stated("num_timesteps")
    all_cut = all(run.cut_at is not None for run in runs)
    return f"a budget of {budget:,}" if all_cut and isinstance(budget, int) else None


def _logs_single_lives(runs: Runs) -> str | None:
    for run in runs:
        if not run.config.ours and run.config.reference and len(run.log.lengths):
            length = float(np.median(run.log.lengths[:20]))
            if length <= _LONGEST_LIFE and 2 * length < run.config.reference.random_length:
                return f"its first episodes last {length:g} steps, under half of random play's"
    return None


# Each warning and its check. A check takes a method's runs on one game, and returns any evidence.
_DOUBTS: dict[str, Callable[[Runs], str | None]] = {
    "these logs seem to hold single lives, perhaps with clipped rewards, and not the raw scores "
    "of whole episodes, as when the monitor is outside the Atari wrappers": _logs_single_lives,
    "runs with different settings share a label, and are averaged as if seeds": _other_settings,
    "runs with the same seed are averaged as if independent": _same_seed,
    "all of a method's runs were cut before the end of their schedules": _unfinished_schedule,
    "runs that began from the same agent vary less than independent seeds": _same_origin,
}
