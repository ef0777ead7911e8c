import pytest

from agent.config.feasibility import check_training
from agent.config.files import preset_names
from agent.config.learners import learner_of, settings_for
from agent.errors import BadInput
from agent.training.starting import read_request
from tests.helpers import ROOT, configure


@pytest.mark.parametrize(
    ("alg", "published"),
    [
        (
            "a2c",
            {"network": "cnn", "num_env": 16, "nsteps": 5, "lr": 7e-4, "lam": 1, "alpha": 0.99},
        ),
        (
            "acktr",
            {"network": "cnn_acktr", "num_env": 32, "nsteps": 20, "lr": 0.25, "kfac_clip": 0.001},
        ),
        (
            "ppo2",
            {
                "alg": "ppo",
                "num_env": 8,
                "nsteps": 128,
                "lr": 2.5e-4,
                "lam": 0.95,
                "cliprange": 0.1,
            },
        ),
    ],
)
def test_an_algorithm_alone_gives_its_published_settings(alg, published):
    config, spaces = configure(alg=alg)
    common = {"gamma": 0.99, "ent_coef": 0.01, "vf_coef": 0.5, "num_timesteps": 10**7, "sticky": 0}
    assert (published | common).items() <= vars(config).items()
    assert spaces.observation_shape == (84, 84, 4)


@pytest.mark.parametrize("preset", preset_names())
@pytest.mark.parametrize("env", ["Pong", "CartPole-v1"])
def test_every_preset_is_possible(preset, env):
    small = {"buffer_size": 1000} if preset == "rainbow" else {}  # its own takes gigabytes
    config, spaces = configure(preset=preset, env=env, **small)
    check_training(config, spaces)
    assert bool(learner_of(config).build_graph(config, spaces).find("conv")) == spaces.pixels


def test_order_is_preset_then_file_then_flags(tmp_path):
    file = tmp_path / "c.toml"
    file.write_text('preset = "ppo"\nnum_env = 4\nlr = 0.5')
    config, _ = read_request({"lr": 0.125}, file).resolve()
    assert (config.nsteps, config.num_env, config.lr) == (128, 4, 0.125)


@pytest.mark.parametrize(
    ("text", "flags", "sticky"),
    [
        ("", {"env": "ALE/Pong-v5"}, 0.25),
        ("sticky = 0.25", {"env": "PongNoFrameskip-v4"}, 0),
        ("sticky = 0.25", {"env": "Pong"}, 0.25),
        ("", {"env": "ALE/Pong-v5", "sticky": 0.0}, 0),
        ('env = "Pong-v0"\nsticky = 0.1', {}, 0.1),
        ('env = "Pong"\nsticky = 0.0', {"env": "ALE/Pong-v5"}, 0.25),
    ],
)
def test_the_protocol_flags_override_what_the_id_implies(text, flags, sticky, tmp_path):
    (tmp_path / "c.toml").write_text(text or "seed = 1")
    assert read_request(flags, tmp_path / "c.toml").resolve()[0].sticky == sticky


def test_outside_atari_rewards_are_not_clipped():
    assert not configure(env="CartPole-v1")[0].clip_rewards


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cliprange": 0.2}, "cliprange is a setting of ppo, not of a2c"),
        ({"soap": True}, "soap goes with --optimizer adam"),
        ({"alg": "ppo", "kfac_clip": 0.1}, "kfac_clip goes with --optimizer kfac"),
        ({"alg": "acktr", "optimizer": "adam"}, "expected one of kfac"),
        (
            {"alg": "acktr", "alpha": 0.9},
            "alpha is a setting of a2c, ppo, dqn, rainbow, q_lambda, feudal, meta, not of",
        ),
        ({"value_bins": 11}, "goes with --value_head categorical"),
        ({"alg": "dqn", "prioritized_replay_alpha": 1}, "goes with --prioritized_replay true"),
        ({"alg": "dqn", "hiddens": "256;64"}, "expected widths such as"),
        ({"env": "CartPole-v1", "sticky": 0.25}, "sticky applies to Atari games"),
        ({"env": "CartPole-v1", "network": "cnn"}, "needs frames"),
        ({"frame_size": 20}, "frame_size 20 is too small"),
        ({"num_env": 1024, "nsteps": 2000}, "limit is 1,048,576"),
        ({"num_env": 1024, "nsteps": 1024, "frame_size": 256}, "GB of memory"),
        ({"alg": "ppo", "nminibatches": 7}, "must divide"),
        ({"alg": "acktr", "network": "cnn_lstm"}, "recurrent.*--alg a2c or ppo"),
        ({"alg": "acktr", "frame_size": 210}, "GB of memory.*15,489 wide.*--frame_size"),
        (
            {"alg": "dqn", "ent_coef": 0},
            "ent_coef is a setting of a2c, acktr, ppo, feudal, meta, not",
        ),
        ({"alg": "dqn", "network": "cnn_lstm"}, "dqn cannot train the recurrent"),
        ({"alg": "dqn", "buffer_size": 5}, "buffer_size must be at least"),
        ({"alg": "feudal", "nsteps": 5}, "horizon must not exceed nsteps"),
        ({"alg": "feudal", "absolute_goals": True}, "needs --decoder"),
        ({"alg": "feudal", "env": "CartPole-v1", "decoder": True}, "games with frames"),
        ({"alg": "meta", "meta_tasks": "Pong,Brekaout"}, "Did you mean Breakout"),
        ({"alg": "meta", "meta_tasks": " , "}, "must list 1 to 64"),
        ({"alg": "meta", "meta_tasks": "Pong", "objective": "o"}, "one of the two"),
        ({"alg": "meta", "env": "CartPole-v1", "meta_tasks": "Pong"}, "make that the --env"),
        ({"alg": "meta", "save_objective": "o"}, "needs --meta_tasks"),
        ({"alg": "ars", "ram": False}, "needs a vector"),
        ({"alg": "ars", "frame_size": 42}, "not to Pong from RAM"),
        ({"alg": "ars", "num_env": 4}, "not of ars"),
        ({"alg": "ars", "top_directions": 17}, "must not exceed directions"),
        ({"alg": "ars", "directions": 60_000, "population": 2}, "must not exceed 65,536"),
        ({"ray_workers": 2}, "needs --ray_address"),
        ({"num_timesteps": 0}, "at least 1"),
        ({"preset": "fsat"}, "Did you mean fast"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        check_training(*configure(**settings))


@pytest.mark.parametrize("alg", ["a2c", "acktr", "ppo"])
def test_a_runs_file_moved_to_another_learner_does_not_bring_its_optimiser(alg, tmp_path):
    (tmp_path / "c.toml").write_text('alg = "ars"\noptimizer = "plain"\ndirections = 2')
    config, _ = read_request({"alg": alg}, tmp_path / "c.toml").resolve()
    assert config.optimizer == {"a2c": "rmsprop", "acktr": "kfac", "ppo": "adam"}[alg]


def test_a_learners_name_is_a_preset_of_its_published_settings():
    config, _ = configure(preset="ppo", alg="a2c")
    assert (config.nsteps, config.lam, config.optimizer) == (128, 0.95, "rmsprop")


def test_every_setting_is_in_the_command_reference():
    reference = (ROOT / "docs/commands.md").read_text()
    assert [name for name in settings_for() if f"`--{name}`" not in reference] == []


@pytest.mark.parametrize(
    ("settings", "head"),
    [
        ({}, "categorical"),
        ({"standardize_values": False}, "scalar"),
        ({"clip_rewards": False}, "scalar"),
        ({"env": "CartPole-v1"}, "scalar"),
        ({"clip_rewards": False, "value_range": 1e4}, "categorical"),
        ({"clip_rewards": False, "value_head": "categorical"}, "categorical"),
    ],
)
def test_a_presets_critic_gives_way_to_the_scalar_one(settings, head):
    assert configure(preset="fast_a2c", **settings)[0].value_head == head
