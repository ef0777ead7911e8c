"""Small log folders in the shapes that we and other trainers write."""

import json

import pytest
import tomli_w
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from agent.analysis.logs import load_runs

BASELINES = '# {{"t_start": {start}, "env_id": "{env}"}} \n'
SB3 = '#{{"t_start": {start}, "env_id": "{env}"}}\n'


def write_monitor(
    folder, games, name="0", heading=BASELINES, env="PongNoFrameskip-v4", start=1000.5
):
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["r,l,t", *(",".join(map(str, game)) for game in games)]
    text = heading.format(start=start, env=env) + "".join(f"{line}\r\n" for line in lines)
    (folder / f"{name}.monitor.csv").write_bytes(text.encode())
    return folder


def write_scores(folder, *scores, **options):
    return write_monitor(folder, [(s, 1000, n + 1.5) for n, s in enumerate(scores)], **options)


def write_run(folder, *scores, steps=1000, origin=None, method=None, **settings):
    """One of ours, with a game for each score, the last of which ends at `steps`."""
    folder.mkdir(parents=True, exist_ok=True)
    heading = f"# It began with another agent's weights: --load_path {origin!a}\n" if origin else ""
    settings = {"env": "pong", "alg": "a2c", "seed": 0} | settings
    (folder / "config.toml").write_text(heading + tomli_w.dumps(settings))
    games = (f"{s},900,{n},{steps * n // len(scores)},0\n" for n, s in enumerate(scores, start=1))
    (folder / "0.monitor.csv").write_text("# {}\nr,l,t,total_timesteps,capped\n" + "".join(games))
    (folder / "progress.csv").write_text(f"total_timesteps,value_loss\n{steps},0.5\n")
    (folder / "evaluations.csv").write_text("total_timesteps,time_elapsed,eval_mean\n")
    if method:
        (folder / "method.txt").write_text(f"{method}\n")
    return folder


def write_seeds(folder, method, game, scores, **options):
    for seed, score in enumerate(scores):
        run = folder / f"{game}-{method}-{seed}"
        write_run(run, score, method=method, env=game, seed=seed, **options)


def write_evaluation(folder, mean, agent_steps=1000, **others):
    saved = {"mean": mean, "scores": [mean] * 3, "agent_steps": agent_steps, "protocol": {}}
    (folder / "evaluation.json").write_text(json.dumps(saved | others))


def write_events(folder, scalars, texts=(), name="events.out.tfevents.1.host"):
    """`scalars` are (tag, step, value); as PyTorch's SummaryWriter lays them out."""
    folder.mkdir(parents=True, exist_ok=True)
    events = [Event(wall_time=100, file_version="brain.Event:2")]
    for tag, text in texts:
        events.append(Event(wall_time=100))
        events[-1].summary.value.add(tag=f"{tag}/text_summary").tensor.string_val.append(
            text.encode()
        )
    for tag, step, value in scalars:
        events.append(Event(wall_time=100 + step / 10, step=step))
        events[-1].summary.value.add(tag=tag, simple_value=value)
    with (folder / name).open("wb") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())
    return folder / name


def write_rising(folder, last, steps=100_000, tag="rollout/ep_rew_mean", name="tfevents.1"):
    """Ten values that rise in a line to `last`."""
    write_events(folder, [(tag, steps * n // 10, last * n / 10) for n in range(1, 11)], name=name)


def cells(report):
    """By game and method: the mean score and the number of runs."""
    return {(cell["game"], cell["method"]): (cell["mean"], cell["runs"]) for cell in report.table}


def load(*folders, env=None, unit=None):
    return load_runs([str(folder) for folder in folders], env, pytest.fail, unit)
