import dataclasses
import functools
import importlib
import sys
import types

import pytest

from agent import plugins
from agent.errors import BadInput
from agent.storage.fingerprint import fingerprints
from tests.helpers import configure

MODULE = """
import dataclasses
import time
import types
import gymnasium

SCALE, LIMITS = 2, {"high": 1}
SHAPING, STARTED = types.SimpleNamespace(scale=1), time.time()
seen = []

def squash(r, power=1):
    return min(r**power * SCALE, LIMITS["high"])

@dataclasses.dataclass
class Bonus:
    amount: float = 0.5

class Shape(gymnasium.RewardWrapper):
    calls, sign = 0, 1

    def __init__(self, env):
        super().__init__(env)
        self.bonus = Bonus()

    @staticmethod
    def first(r):
        return r > 0

    def reward(self, r):
        Shape.calls += 1
        seen.append(r)
        if self.first(r) and r < 9:
            r += self.bonus.amount
        r = squash(r)
        from helper import shift
        return self.sign * r * SHAPING.scale + shift
"""


CONFIG = configure(alg="ars", env="CartPole-v1")[0]


def fingerprint(part):
    name = plugins.name_of(part)
    return fingerprints(dataclasses.replace(CONFIG, wrapper=name))[name]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "shaping.py").write_text(MODULE)
    (tmp_path / "helper.py").write_text("shift = 0")
    importlib.invalidate_caches()
    yield tmp_path
    sys.modules.pop("shaping", None)


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        (
            "    def reward(self, r):",
            '    # why\n\n    def reward(self, r):\n        "Doc."',
            False,
        ),
        ("if self.first(r) and r < 9:", "if (self.first(r)\n    and\n    r<9):", False),
        ('{"high": 1}', "{'high': 1,}", False),
        ("self.sign * r", "self.sign * -r", True),
        ("        r = squash(r)", "            r = squash(r)", True),
        ("calls, sign = 0, 1", "calls, sign = 0, -1", True),
        ("r > 0", "r > 1", True),
        ("power=1", "power=2", True),
        ('"high": 1', '"high": 2', True),
        ("scale=1", "scale=-1", True),
        ("float = 0.5", "float = 0.6", True),
        ("RewardWrapper", "Wrapper", True),
    ],
)
def test_every_edit_counts_but_for_comments_and_layout(old, new, counts, folder):
    assert old in MODULE
    before = fingerprint("shaping:Shape")
    (folder / "shaping.py").write_text(MODULE.replace(old, new))
    assert (fingerprint("shaping:Shape") != before) == counts


def test_a_helper_counts_even_if_it_is_imported_inside_a_function(folder):
    before = fingerprint("shaping:Shape")
    (folder / "unrelated.py").write_text("shift = 1")
    assert fingerprint("shaping:Shape") == before
    (folder / "helper.py").write_text("shift = 1")
    assert fingerprint("shaping:Shape") != before


def test_what_a_part_records_as_it_runs_does_not_count(folder):
    before = fingerprint("shaping:Shape")
    assert "shaping" not in sys.modules
    module = importlib.import_module("shaping")
    module.Shape.calls = 5
    module.seen.append(1.0)
    assert fingerprint(module.Shape) == before


def test_a_file_that_was_edited_but_not_imported_again_is_refused(folder):
    module = importlib.import_module("shaping")
    before = fingerprint(module.Shape)
    (folder / "shaping.py").write_text(MODULE.replace("r > 0", "r > 10"))
    with pytest.raises(BadInput, match=r"shaping\.py has changed since it was imported"):
        fingerprint(module.Shape)
    assert fingerprint(importlib.reload(module).Shape) != before


def cell(source, **variables):
    namespace = {"__name__": "__main__", **variables}
    exec(compile(source, "<cell>", "exec"), namespace)  # noqa: S102
    return namespace["make"]


def test_cells_of_a_notebook_closures_and_partials():
    make = cell("def make(k):\n    return lambda r: k * r")
    assert fingerprint(make(1)) == fingerprint(cell("def make(k): return lambda r: k*r  # a")(1))
    parts = [make(1), make(2), cell("def make(k):\n    return lambda r: k + r")(1)]
    parts += [functools.partial(make, k=1), functools.partial(make, k=2)]
    parts += [cell("make = lambda r: r * s.k", s=types.SimpleNamespace(k=k)) for k in (1, 2)]
    assert len(set(map(fingerprint, parts))) == 7
