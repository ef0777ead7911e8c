import shutil
import tomllib

import gymnasium
import pytest

from agent import api
from agent.errors import BadInput
from agent.storage.identity import Identity, differing
from tests.helpers import ROOT, latest, snapshot
from tests.study.studies import TINY, tiny_run


def identity(run):
    recorded = Identity.of_directory(run, tomllib.loads((run / "config.toml").read_text()))
    assert recorded.traits == Identity.of_checkpoint(latest(run)).traits
    return recorded


def paying(factor):
    return lambda env: gymnasium.wrappers.TransformReward(env, lambda r: factor * r)


def test_a_function_that_was_redefined_is_another_run(tmp_path):
    def learn(name, factor, **more):
        api.learn(wrappers=[paying(factor)], log_path=tmp_path / name, **TINY | more)
        return identity(tmp_path / name)

    first = learn("a", 1)
    before = snapshot(tmp_path)
    assert learn("a", 1) == first
    with pytest.raises(BadInput, match="trained with other code for __main__:lambda"):
        learn("a", -1)
    assert snapshot(tmp_path) == before

    longer = {"num_timesteps": 900}
    mixed, pure = learn("a", -1, allow_code_change=True, **longer), learn("b", -1, **longer)
    assert differing([mixed, pure]) == ["code(__main__:lambda)"]
    assert learn("a", -1, **longer) == mixed


@pytest.mark.parametrize(
    ("schedule", "words"), [("linear", ["extended_from=300"]), ("constant", [])]
)
def test_an_extension_sets_a_run_apart_if_it_moved_a_schedule(schedule, words, tmp_path):
    tiny_run(tmp_path / "a", lrschedule=schedule)
    runs = [tiny_run(tmp_path / name, lrschedule=schedule, num_timesteps=900) for name in "ab"]
    extended, fresh = map(identity, runs)
    assert extended.words(differing([extended, fresh])) == words
    assert (latest(runs[0]).weights_sha256() != latest(runs[1]).weights_sha256()) == bool(words)


def test_a_run_knows_its_origin_by_the_weights(tmp_path):
    donor, other = tiny_run(tmp_path / "donor"), tiny_run(tmp_path / "other", seed=1)
    a, b = (
        tiny_run(tmp_path / f"from_{each.name}", load_path=str(each)) for each in (donor, other)
    )
    assert differing([identity(a), identity(b)]) == ["origin"]
    assert identity(a).words(differing([identity(a), identity(donor)])) == ["(fine-tuned)"]
    tiny_run(a, load_path=str(shutil.copytree(donor, tmp_path / "moved")))
    with pytest.raises(BadInput, match="did not start from"):
        tiny_run(a, load_path=str(other))


def test_a_run_of_an_earlier_release_is_the_same_as_a_new_one(tmp_path):
    new = identity(tiny_run(tmp_path, num_timesteps=600, stop_after=1))
    assert differing([new, identity(ROOT / "tests/fixtures/sweep_v1/CartPole-v1-ars-0")]) == []
    old = identity(ROOT / "tests/fixtures/sweep_v2/CartPole-v1-ars-lr=0.05-0")
    assert new.differences(old) == {"lr": (0.02, 0.05)}
