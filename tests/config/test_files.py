import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.config.files import read_settings
from agent.config.learners import settings_for
from agent.errors import BadInput

CLEAN = '# réglages\nenv = "Pong"\nnum_timesteps = 1_000_000\nfire_reset = false\n'


def read(tmp_path, data):
    (tmp_path / "c.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_settings(tmp_path / "c.toml")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n\n\t"),
        CLEAN.replace("num_timesteps", "Num-Timesteps"),
        CLEAN.replace("1_000_000", "1e6"),
        CLEAN.replace("1_000_000", '"1e6"'),
        f"```toml\n{CLEAN}```\n",
        CLEAN.replace('"Pong"', "\u201cPong\u201d"),
        CLEAN.replace(" = ", "\u00a0=\u00a0"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, tmp_path):
    assert read(tmp_path, saved) == {"env": "Pong", "num_timesteps": 10**6, "fire_reset": False}


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("num_envs = 4", "unknown setting 'num_envs'. Did you mean num_env"),
        ("lr = 0,001", r"line 1.*lr = 0,001"),
        ("\nenv = Pong\n", r"line 2.*env = Pong"),
        ("[train]\nlr = 0.1", r"top level, not under \[train\]"),
        ("lr = 0.1\nLR = 0.2", "lr is set twice"),
        ("\n", "is empty"),
        ("ram = False", r"line 1.*ram = False(?s:.*)color = true"),
        ("lr = nan", "finite"),
        ("lr = true", "expected a number"),
        ("lr = [1e-4, 7e-4]", "lr is a list, and one run takes one value: use `sweep --study"),
        ("seed = 1.5", "whole number"),
        ('num_timesteps = "1.000"', "ambiguous"),
        ("num_timesteps = 100.000", "ambiguous"),
        ("env = 5", "expected a name"),
        ("seed = " + "9" * 5000, "not valid TOML"),
        ("seed = 0x" + "f" * 5000, "out of range"),
        ("x = " + "[" * 5000, "not valid TOML"),
        ('log_path = "é"'.encode("cp1252"), "not UTF-8"),
        ("#" * 2**21, "larger than 1 MB"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_doubtful_file_is_refused_with_the_reason(saved, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, saved)


def test_a_large_seed_is_exact():
    assert settings_for()["seed"].parse("9007199254740993") == 2**53 + 1


@given(st.text() | st.floats() | st.integers() | st.from_regex(r"-?\d+e-?\d+", fullmatch=True))
def test_any_value_is_either_of_the_right_type_or_refused(value):
    for declared in settings_for().values():
        with contextlib.suppress(BadInput):
            assert type(declared.parse(value)) is declared.kind
