"""The summaries that commands print: a game's rules, a run's plan, an evaluation, time spent."""

import statistics
from pathlib import Path
from typing import Any

from agent.backend.stopwatch import Stopwatch
from agent.config.files import read_preset
from agent.config.learners import ALGORITHMS, learner_of
from agent.config.settings import Config
from agent.scores import yardstick
from envs.protocol import GameSpec, Spaces
from envs.scores import reference_scores

_REWARDS = {"none": "raw", "sign": "clipped", "root": "square roots"}


def protocol(spec: GameSpec) -> str:
    changes = [f"flicker {spec.flicker:g}"] if spec.flicker else []
    changes += [f"mode {spec.mode}"] if spec.mode is not None else []
    changes += [f"difficulty {spec.difficulty}"] if spec.difficulty is not None else []
    changes += [f"wrapped in {' and '.join(spec.wrappers)}"] if spec.wrappers else []
    if not spec.atari:
        return ", ".join([f"the environment's own, cap {spec.max_frames:,} steps", *changes])
    parts = [
        f"sticky actions {spec.sticky:g}" if spec.sticky else "no sticky actions",
        f"1-{spec.noop_max} no-ops" if spec.noop_max else "no no-ops",
        f"skip {spec.frame_skip}",
        "FIRE to serve" if spec.fire_reset else "no FIRE to serve",
        "the full action set" if spec.full_action_space else "minimal actions",
        f"cap {spec.max_frames:,} frames",
    ]
    return ", ".join(parts + changes)


def life_rule(terminal_on_life_loss: bool) -> str:
    return f"a lost life is {'' if terminal_on_life_loss else 'not '}terminal"


def training_plan(config: Config, spaces: Spaces, directory: Path) -> str:
    learner = f"{config.alg}, {config.iteration_summary}, {config.num_timesteps:,} steps in all, "
    learner += f"seed {config.seed}"
    rules = [_REWARDS[config.reward_transform]]
    if config.wrapper:
        rules.append("after any change by the wrappers")
    if config.uses("terminal_on_life_loss", spaces.pixels):
        rules.append(life_rule(config.terminal_on_life_loss))
    network = f"{config.network} on {'x'.join(map(str, spaces.observation_shape))}"
    if config.standardize_observations:
        network += ", standardised"
    for part, size in learner_of(config).memory_needs(config, spaces).items():
        if part != "training":
            network += f"; {part} needs about {max(1, size / 1e6):,.0f} MB"
    players = count(config.workers, "worker")
    if config.ray_address:
        players = f"environments on Ray at {config.ray_address}"
    threads = [count(config.threads, "thread")] if config.offers("device") else []
    published = config.alg in ALGORITHMS and config.preset in (None, config.alg)
    on_one_screen = config.atari and spaces.pixels and not spaces.own_actions
    hint = {"hint": preset_hint(config)} if published and on_one_screen else {}
    return _table(
        game=f"{config.game_title}, {spaces.num_actions} actions",
        protocol=protocol(config.game_spec()),
        learner=learner + (f" (preset {config.preset})" if config.preset else ""),
        rewards=", ".join(rules),
        network=network,
        device=", ".join([config.device, *threads, players]),
        run=str(directory),
        **hint,
    )


def preset_hint(config: Config) -> str:
    """What --preset best did on this game, or else on a typical one, and how long it took."""
    steps, spec = read_preset("best")["num_timesteps"], config.game_spec()
    if (score := yardstick.expected_score(spec, steps)) is None:
        games = count(len(yardstick.yardstick_curves()), "game")
        result = f"a median of {yardstick.median_final_score():.0%} of human on {games}"
    else:
        share = reference_scores()[spec.game].normalize(score)
        result = f"{score:z,.{0 if abs(score) >= 100 else 1}f} on this game ({share:z.0%} of human)"
    minutes = steps / statistics.median(yardstick.yardstick_rates().values()) / 60
    rough = float(f"{minutes:.1g}")  # machines differ too much for a second digit to mean anything
    return f"--preset best got {result}, in roughly {rough:g} minutes of one core"


def resuming(agent_steps: int, saved: Config, config: Config) -> str:
    text = f"Resuming from step {agent_steps:,}."
    old, new = saved.num_timesteps, config.num_timesteps
    if new > old:
        text += f" The budget grows from {old:,} to {new:,} steps."
        before = saved.schedules(min(agent_steps / old, 1.0))
        after = config.schedules(agent_steps / new)
        jumps = [
            f"{name} from {before[name]:.3g} to {after[name]:.3g}"
            for name in after
            if after[name] != before[name]
        ]
        if jumps:
            text += f"\nSchedules span the new budget, so these jump: {', '.join(jumps)}."
    return text


def evaluation(report: dict[str, Any]) -> str:
    scores, normalized = report["scores"], report["human_normalized"]
    agent = "the random policy"
    if report["checkpoint"]:
        how = "greedy" if report["protocol"]["greedy"] else "sampled"
        agent = f"{report['checkpoint']} ({report['which']}), "
        agent += f"{report['agent_steps']:,} steps, {how} actions"
    if report["member"] is not None:
        agent += f", member {report['member']}"
    if report["human_steps"]:
        agent += f"; A PERSON PLAYED {report['human_steps']:,} STEPS"
    spread = f"{min(scores):,.10g} to {max(scores):,.10g}"
    if report["std"] is not None:
        spread = f"standard deviation {report['std']:,.2f}, range {spread}"
    interval = "needs two or more different scores"
    if report["ci95"]:
        interval = "{:,.2f} to {:,.2f}".format(*report["ci95"])
    unrated = "none: it needs complete episodes, and published random and human scores"
    return _table(
        **{
            "game": report["game"],
            "agent": agent,
            "protocol": report["protocol_in_words"],
            "episodes": f"{len(scores)} from seed {report['seed']}, {report['capped']} capped",
            "mean score": f"{report['mean']:,.2f}",
            "spread": spread,
            "95% interval": interval,
            "human-normalised": unrated if normalized is None else f"{normalized:.3f}",
        }
    )


def profile(stopwatch: Stopwatch, command_seconds: float) -> str:
    seconds, steps = stopwatch.seconds, stopwatch.steps
    if not steps:
        return "There is no profile: it leaves out the first iteration, which was the only one."
    phases = sorted(seconds, key=seconds.__getitem__, reverse=True)
    training = sum(seconds.values())
    rows = {"phase": f"{'seconds':>9}  {'share':>6}  {'ms a step':>9}"}
    for label, spent in [*((each.value, seconds[each]) for each in phases), ("training", training)]:
        rows[label] = f"{spent:9,.1f}  {spent / training:6.1%}  {1000 * spent / steps:9,.3f}"
    rows["start-up and the first iteration"] = f"{command_seconds - training:9,.1f}"
    return _table(**rows)


def count(number: int | None, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _table(**rows: str) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{label:<{width}}  {text}" for label, text in rows.items())
