import functools
import importlib.util
import linecache
import sys

import pytest

from agent.storage.fingerprint import fingerprint

MODULE = """
import dataclasses
import gymnasium

SCALE, LIMITS = 2, {"high": 1}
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
        return self.sign * r

def other():
    return 7
"""


def imported(path, source, monkeypatch):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location("mine", path)
    monkeypatch.setitem(sys.modules, "mine", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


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
        ("return 7", "return 8", False),
        ("self.sign * r", "self.sign * -r", True),
        ("        r = squash(r)", "            r = squash(r)", True),
        ("calls, sign = 0, 1", "calls, sign = 0, -1", True),
        ("r > 0", "r > 1", True),
        ("power=1", "power=2", True),
        ("= 2, {", "= 3, {", True),
        ('"high": 1', '"high": 2', True),
        ("float = 0.5", "float = 0.6", True),
        ("RewardWrapper", "Wrapper", True),
    ],
)
def test_only_what_a_part_does_counts(old, new, counts, tmp_path, monkeypatch):
    assert old in MODULE
    before = fingerprint(imported(tmp_path / "a.py", MODULE, monkeypatch).Shape)
    after = fingerprint(imported(tmp_path / "b.py", MODULE.replace(old, new), monkeypatch).Shape)
    assert (before != after) == counts


def test_what_a_part_records_as_it_runs_does_not_count(tmp_path, monkeypatch):
    module = imported(tmp_path / "a.py", MODULE, monkeypatch)
    before = fingerprint(module.Shape)
    module.Shape.calls = 5
    module.seen.append(1.0)
    assert fingerprint(module.Shape) == before


def test_a_file_that_was_edited_but_not_imported_again_is_not_taken_for_the_code(
    tmp_path, monkeypatch
):
    old, new = (f"def edited(x):\n    return x + {number}\n" for number in (1, 22))
    stale = imported(tmp_path / "a.py", old, monkeypatch).edited
    fresh = imported(tmp_path / "a.py", new, monkeypatch).edited
    assert fingerprint(stale) != fingerprint(fresh)


def test_cells_of_a_notebook_closures_and_partials(monkeypatch):
    def cell(source):
        name, namespace = f"<cell {hash(source)}>", {"__name__": "__main__"}
        monkeypatch.setitem(linecache.cache, name, (0, None, source.splitlines(True), name))
        exec(compile(source, name, "exec"), namespace)  # noqa: S102
        return namespace["make"]

    make = cell("def make(k):\n    return lambda r: k * r")
    assert fingerprint(make(1)) == fingerprint(cell("def make(k): return lambda r: k*r  # a")(1))
    parts = [make(1), make(2), cell("def make(k):\n    return lambda r: k + r")(1)]
    parts += [functools.partial(make, k=1), functools.partial(make, k=2)]
    assert len(set(map(fingerprint, parts))) == 5
