"""The yardstick's headline figures and its picture, from the scores that `ship` kept."""

import json
from collections.abc import Collection

import numpy as np
from matplotlib.figure import Figure

from agent.analysis.aggregates import interquartile_mean, median
from agent.analysis.drawing import render, style, tidy
from agent.analysis.published import dopamine_curves, first_point_from
from benchmarks.harness import RESULTS, ROOT
from envs.game_sets import game_sets
from envs.names import title
from envs.scores import reference_scores

Scores = dict[str, float]  # human-normalised, by game

PICTURE = ROOT / "docs" / "images" / "yardstick.png"
TUNED_ON = {"amidar", "breakout", "frostbite", "ms_pacman", "pong", "qbert", "seaquest"}
RIVALS = {"IQN at 1M steps": ("IQN", 1e6), "DQN at 50M steps": ("DQN", 50e6)}


def published(agent: str, steps: float, games: Collection[str]) -> Scores:
    raw = {game: first_point_from(dopamine_curves(game)[agent], steps)[1] for game in games}
    return {game: reference_scores()[game].normalize(score) for game, score in raw.items()}


def aggregates(scores: Scores, games: Collection[str]) -> str:
    runs = [np.array([scores[game]]) for game in games]
    return f"median {median(runs):.2f}, interquartile mean {interquartile_mean(runs):.2f}"


def draw(ours: Scores, rivals: dict[str, Scores]) -> Figure:
    games = sorted(ours, key=ours.__getitem__, reverse=True)
    figure = Figure((9, 3.6), layout="constrained")
    panel = figure.subplots()
    names = [title(game) + "*" * (game in TUNED_ON) for game in games]
    panel.bar(names, [ours[game] for game in games], color="#9ecae1", label="best, in one budget")
    for (name, scores), marker in zip(rivals.items(), "o_", strict=True):
        shares = [scores[game] for game in games]
        panel.plot(
            names, shares, marker, color="k", markersize=3 if marker == "o" else 11, label=name
        )
    panel.axhline(1, color="tab:red", linewidth=1, label="human")
    panel.set_yscale("symlog", linthresh=1, linscale=1)
    panel.set_yticks([0, 0.5, 1, 2, 5, 10], ["0", "0.5", "1", "2", "5", "10"])
    panel.set_xticks(names, names, rotation=45, ha="right", rotation_mode="anchor")
    panel.set(ylabel="score (0 is random, 1 is human)", xmargin=0.01, xlabel="* tuned on")
    panel.legend(frameon=False, ncols=2)
    tidy(panel)
    panel.grid(False, axis="x")
    return figure


def main() -> None:
    results = json.loads((RESULTS / "yardstick.json").read_text())
    raw = {game: results[game]["score"] for game in game_sets()["atari100k"] if game in results}
    ours = {game: reference_scores()[game].normalize(score) for game, score in raw.items()}
    rivals = {name: published(*source, ours) for name, source in RIVALS.items()}
    for game, score in raw.items():
        print(f"{title(game):<16}{score:>10,.1f}{ours[game]:>7.2f}")
    for words, games in {"games": ours.keys(), "not tuned on": ours.keys() - TUNED_ON}.items():
        for name, scores in ({"best": ours} | rivals).items():
            print(f"{len(games)} {words}, {name}: {aggregates(scores, games)}")
    with style():
        PICTURE.write_bytes(render(draw(ours, rivals), "png", dpi=110))


if __name__ == "__main__":
    main()
