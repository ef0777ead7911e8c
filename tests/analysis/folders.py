"""Small log folders in the shapes that other trainers write."""

import pytest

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


def load(*folders, env=None):
    return load_runs([str(folder) for folder in folders], env, pytest.fail)
