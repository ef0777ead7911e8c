import pytest

from agent.config.resolve import Request, Saved
from agent.config.schema import Source
from agent.study.dry_run import layout_advice, layouts_to_try
from tests.helpers import configure


def cartpole(**settings):
    return configure(env="CartPole-v1", **settings)[0]


@pytest.mark.parametrize(
    ("settings", "cores", "expected"),
    [
        ({}, 1, (2, 1, 1)),
        ({}, 2, (2, 2, 2)),
        ({}, 4, (2, 4, 4)),
        ({}, 8, (4, 8, 8)),
        ({}, 64, (4, 8, 16)),
        ({"num_env": 8}, 16, (2, 8, 8)),
        ({"num_groups": 2}, 16, (2, 8, 16)),
        ({"threads": 3, "workers": 5}, 16, (2, 3, 5)),
    ],
)
def test_the_default_layout_grows_with_the_cores(settings, cores, expected):
    config, _ = Request({"env": "CartPole-v1", **settings}, cores=cores).resolve()
    assert (config.num_groups, config.threads, config.workers) == expected


def test_a_run_that_moves_to_a_larger_machine_keeps_its_rounding():
    saved = Saved(Source.RUN, "", {"num_groups": 2, "threads": 2})
    moved, _ = Request({"env": "CartPole-v1"}, cores=16).resolve(saved)
    assert (moved.num_groups, moved.threads, moved.workers) == (2, 2, 16)


@pytest.mark.parametrize(
    ("num_env", "cores", "expected"),
    [
        (16, 2, [(2, 2), (4, 4), (1, 1)]),
        (16, 16, [(4, 8), (4, 4), (8, 8), (2, 2)]),
        (1, 2, [(2, 2), (1, 1)]),
    ],
)
def test_layouts_to_try(num_env, cores, expected):
    layouts = layouts_to_try(cartpole(num_env=num_env), cores)
    assert [(each["num_groups"], each["threads"]) for each in layouts] == expected


@pytest.mark.parametrize(
    ("rates", "verdict"),
    [
        ([1000, 1300], "Add --threads 4: it was 30% faster than the default."),
        ([1000, 1050], "The default is the first, and no other was clearly faster."),
    ],
)
def test_only_a_clear_gain_is_advised(rates, verdict):
    *_, row, last = layout_advice([{"threads": 2}, {"threads": 4}], rates).splitlines()
    assert (row.split(), last) == (["--threads", "4", f"{rates[1]:,}"], verdict)
