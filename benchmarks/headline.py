"""The yardstick's headline figures and its picture, from the scores that `ship` kept."""

import json
from collections.abc import Collection

import numpy as np
from matplotlib.figure import Figure

from agent.analysis.aggregates import interquartile_mean, interval, median
from agent.analysis.drawing import render, style, tidy
from agent.analysis.published import SOURCES, published_curves
from benchmarks.harness import RESULTS, ROOT
from envs.names import title
from envs.scores import game_sets, reference_scores

Scores = dict[str, float]  # human-normalised, by game

PICTURE = ROOT / "docs" / "images" / "yardstick.png"
TUNED_ON = {"amidar", "breakout", "frostbite", "ms_pacman", "pong", "qbert", "seaquest"}
OURS = "best at 540k steps"
RIVALS = {
    "BBF at 100k steps": ("BBF", 100_000),
    "BBF at 500k steps": ("BBF", 500_000),
    "DreamerV3 at 1M steps": ("DreamerV3", 1_000_000),
    "IQN at 1M steps": ("IQN", 1_000_000),
    "DQN at 50M steps": ("DQN", 50_000_000),
    "DQN with Adam at 50M steps": ("DQN with Adam", 50_000_000),
    "Rainbow at 50M steps": ("Rainbow", 50_000_000),
    "BTR at 50M steps": ("BTR", 50_000_000),
    "DreamerV3 at 50M steps": ("DreamerV3", 50_000_000),
}
MARKS = {"BBF at 500k steps": ("o", 3), "DQN with Adam at 50M steps": ("_", 11)}


def normalized(raw: dict[str, float]) -> Scores:
    return {game: reference_scores()[game].normalize(score) for game, score in raw.items()}


def published(agent: str, steps: int) -> Scores:
    """With sticky actions, on every game that has such a score."""
    raw = {
        game: curve.y[curve.x == steps].item()
        for game in reference_scores()
        for (source, name), curve in published_curves(game).items()
        if name == agent and SOURCES[source].rules["sticky"]
    }
    return normalized(raw)


def aggregates(scores: Scores, games: Collection[str]) -> str:
    runs = [np.array([scores[game]]) for game in games]
    return f"{median(runs):.2f} | {interquartile_mean(runs):.2f}"


def median_interval(scores: Scores) -> str:
    """Over resamples of the games. With one run on each, nothing is known of the seeds' spread."""
    bounds = interval(lambda each: np.median(each[0], axis=-1), [np.array([*scores.values()])])
    assert bounds is not None
    return "{:.2f} to {:.2f}".format(*bounds)


def table(ours: Scores) -> list[str]:
    """The rows of the table in docs/benchmarks.md."""
    rows = []
    for name, scores in ({OURS: ours} | {n: published(*s) for n, s in RIVALS.items()}).items():
        figures = [aggregates(scores, games) for games in (ours.keys(), ours.keys() - TUNED_ON)]
        wins = "" if scores is ours else sum(ours[game] > scores[game] for game in ours)
        rows.append(f"| {name} | {' | '.join(figures)} | {wins} |")
    return rows


def our_scores() -> Scores:
    results = json.loads((RESULTS / "yardstick.json").read_text())
    return normalized({game: results[game]["score"] for game in game_sets()["atari100k"]})


def draw(ours: Scores) -> Figure:
    games = sorted(ours, key=ours.__getitem__, reverse=True)
    figure = Figure((9, 3.6), layout="constrained")
    panel = figure.subplots()
    names = [title(game) + "*" * (game in TUNED_ON) for game in games]
    panel.bar(names, [ours[game] for game in games], color="#9ecae1", label=OURS)
    for name, (marker, size) in MARKS.items():
        scores = published(*RIVALS[name])
        shares = [scores[game] for game in games]
        panel.plot(names, shares, marker, color="k", markersize=size, label=name)
    panel.axhline(1, color="tab:red", linewidth=1, label="human")
    panel.set_yscale("symlog", linthresh=1, linscale=1)
    panel.set_yticks([0, 0.5, 1, 2, 5, 10, 30], ["0", "0.5", "1", "2", "5", "10", "30"])
    panel.set_xticks(names, names, rotation=45, ha="right", rotation_mode="anchor")
    panel.set(ylabel="score (0 is random, 1 is human)", xmargin=0.01, xlabel="* tuned on")
    panel.set_ylim(-0.05, 45)
    panel.legend(frameon=False, ncols=2)
    tidy(panel)
    panel.grid(False, axis="x")
    return figure


def main() -> None:
    ours = our_scores()
    for game, score in ours.items():
        print(f"{title(game):<16}{score:>7.2f}")
    print("| Agent | Median | IQM | Median, not tuned on | IQM, not tuned on | Games that we win |")
    print(*table(ours), sep="\n")
    print(f"The 95% interval of our median, over games: {median_interval(ours)}")
    others = (iqn := published("IQN", 1_000_000)).keys() - ours.keys()
    print(f"IQN at 1M steps on {len(others)} other games, median | IQM: {aggregates(iqn, others)}")
    with style():
        PICTURE.write_bytes(render(draw(ours), "png", dpi=110))


if __name__ == "__main__":
    main()
