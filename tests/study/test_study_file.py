import tomllib

import pytest

from agent import api
from agent.errors import BadInput
from tests.helpers import ROOT
from tests.study.studies import names, plan

STUDY = """# Méthodes
env = ["CartPole-v1", "Acrobot-v1"]
seed = "0-1"
nsteps = 10

[methods.a2c]
lr = [1e-4, 7e-4]

[methods."Long ACKTR"]
alg = "acktr"
env = "CartPole-v1"
nsteps = 20

[methods.ars]
"""


def write(folder, text, encoding="utf-8"):
    (folder / "study.toml").write_bytes(text.encode(encoding))
    return f"--study {folder / 'study.toml'}"


def test_each_method_has_its_own_settings_and_lists(tmp_path):
    jobs, labels, _ = plan(write(tmp_path, STUDY), tmp_path)
    assert len(jobs) == 14
    assert [(job.name, labels[job.directory], job.flags.get("nsteps")) for job in jobs[:5]] == [
        ("CartPole-v1-a2c-lr=0.0001-0", "a2c lr=0.0001", 10),
        ("CartPole-v1-a2c-lr=0.0007-0", "a2c lr=0.0007", 10),
        ("CartPole-v1-Long_ACKTR-0", "Long ACKTR", 20),
        ("CartPole-v1-ars-0", "ars", None),
        ("Acrobot-v1-a2c-lr=0.0001-0", "a2c lr=0.0001", 10),
    ]


def test_the_labs_logs_are_those_of_its_study_file(tmp_path):
    jobs = plan(f"--study {ROOT / 'examples/lab.toml'}", tmp_path).jobs
    shipped = ROOT / "examples/lab"
    assert sorted(job.name for job in jobs) == sorted(run.name for run in shipped.iterdir())
    for job in jobs:
        saved = tomllib.loads((shipped / job.name / "config.toml").read_text())
        del saved["threads"], saved["device"]  # the machine's
        assert {name: getattr(job.config, name) for name in saved} == saved
    assert api.report(shipped).figures["ranking"][0]["method"] == "acktr"
    _, divergence = api.plot(shipped, y="score,kl").axes
    assert divergence.yaxis.get_major_formatter()(0.001) == "1e\N{MINUS SIGN}03"


def test_flags_win_over_the_file(tmp_path):
    jobs = plan(f"{write(tmp_path, STUDY)} --env Acrobot-v1 --seed 5 --nsteps 3", tmp_path).jobs
    assert [(job.config.env, job.config.seed) for job in jobs] == [("Acrobot-v1", 5)] * 4
    assert [job.flags.get("nsteps") for job in jobs] == [3, 3, 3, None]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it_reads_like_a_clean_one(encoding, tmp_path):
    clean = names(write(tmp_path, STUDY), tmp_path)
    typed = STUDY.replace("\n", "\r\n").replace("nsteps", "NSteps").replace("methods.", "Methods.")
    assert names(write(tmp_path, typed, encoding), tmp_path) == clean


def test_a_method_keeps_the_preset_at_the_top_or_is_said_to_go_without(tmp_path, capsys):
    text = 'env = "CartPole-v1"\npreset = "fast_a2c"\n[methods.base]\n[methods.acktr]\n'
    text += '[methods.mine]\nalg = "tests.plugins:Stray"'
    base, acktr, mine = (job.config for job in plan(write(tmp_path, text), tmp_path).jobs)
    assert mine.saved_settings(False) == base.saved_settings(False) | {"alg": mine.alg}
    assert (base.preset, acktr.preset) == ("fast_a2c", None)
    assert "acktr goes without the preset fast_a2c" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nstep = 5", "study.toml: unknown setting 'nstep'. Did you mean nsteps?"),
        ("[methods.a2c]\nlrr = 1", r"\[methods.a2c\]: unknown setting 'lrr'. Did you mean lr?"),
        ("[a2c]\nlr = 1", r"unknown table \[a2c\]. Write \[methods.a2c\]"),
        ("[method.a2c]\nlr = 1", "Did you mean methods?"),
        ("[[methods]]\nalg = 'a2c'", "methods must be a table"),
        ("[methods.mine]\nlr = 1", "say what it trains"),
        ("[methods.'../up']\nalg = 'a2c'", "a method's name is"),
        ("[methods.a2c]\ncliprange = 0.2\n[methods.ppo]", r"\[methods.a2c\]: cliprange is a sett"),
        ("[methods.a2c]\njobs = 2", "jobs is for the whole study"),
        ("lr = []", "lists nothing"),
        ("lr = [[1, 2]]", "lr"),
        ("lr = { low = 1, high = 2 }", r"goes under \[ranges\]"),
        ("stop_after = [1, 2]", "takes one value"),
        ("seed = '9-2'", "reversed range"),
        ("lr = 1\nLR = 2", "lr is set twice"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        plan(write(tmp_path, f'env = "CartPole-v1"\n{text}\n'), tmp_path)
