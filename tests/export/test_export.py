import json

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from agent.export.onnx_file import write_onnx
from agent.export.preprocessing import find_normalizer
from agent.export.saved_model import write_saved_model
from agent.ops.statistics import Moments
from agent.playing.loading import load_policy
from agent.storage.checkpoint import Checkpoint
from agent.storage.finding import pretrained_agents
from tests.envs.playing import one_env, play, random_actions
from tests.helpers import build_policy, configure, latest


def run_exports(checkpoint, folder, **inputs):
    """The outputs and the metadata of each format."""
    normalizer = find_normalizer(checkpoint)
    write_onnx(checkpoint, folder / "policy.onnx", normalizer)
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    yield dict(zip(names, session.run(None, inputs), strict=True)), metadata

    write_saved_model(checkpoint, folder / "saved", normalizer)
    model = tf.saved_model.load(str(folder / "saved"))
    metadata = json.loads((folder / "saved/assets.extra/metadata.json").read_text())
    yield model.signatures["serving_default"](**inputs), metadata


@pytest.mark.parametrize(
    "settings",
    [
        {"network": "cnn_small"},
        {"preset": "fast", "frame_size": 45},  # an odd side, of which pooling drops a row
        {"network": "cnn_lnlstm", "frame_size": 44, "standardize_observations": True},
        {"env": "CartPole-v1", "standardize_observations": True},
        {"env": "CartPole-v1", "network": "lstm"},
        {"env": "CartPole-v1", "alg": "dqn", "dueling": False},
        {"env": "CartPole-v1", "preset": "fast_dqn", "value_bins": 6, "value_range": 3},
        {"alg": "ars", "network": "mlp", "population": 2},
        {"alg": "ars", "network": "tests.plugins:vectors"},
        {
            "network": "tests.plugins:everything",
            "frame_size": 17,
            "value_head": "categorical",
            "value_range": 3,
        },
        {"env": "CartPole-v1", "network": "tests.plugins:two_memories", "value_network": "copy"},
        {"alg": "dqn", "network": "conv_only", "frame_size": 21, "hiddens": "8,4"},
        {"preset": "der", "frame_size": 25, "hiddens": "8"},
        {"preset": "feudal_compact", "decoder": True, "absolute_goals": True, "horizon": 2},
        *({"alg": alg, "env": "Acrobot-v1"} for alg in ("a2c", "dqn", "feudal", "ars")),
    ],
)
def test_both_formats_equal_the_policy(settings, tmp_path):
    (config, spaces), random = configure(**settings), np.random.default_rng(0)
    policy = build_policy(config, spaces)
    shape = (5, *spaces.observation_shape)
    observations = (random.random(shape) * (255 if spaces.pixels else 1)).astype(
        spaces.observation_dtype
    )
    state = policy.get_state()
    if "statistics" in state:  # of only two, so that some clip
        state["statistics"] = vars(Moments.of(spaces.newest_frames(observations[:2])))
    for weight in state["weights"].values():  # biases and gains too
        weight += random.normal(0, 0.05, weight.shape)
    policy.set_state(state)
    memory = policy.initial_memory(5)
    for step in range(2):  # from a memory that the policy could have
        memory = policy.act(observations[::-1], memory, np.arange(5) % 2 >= step, None).memory
    expected = policy.act(observations, memory, np.zeros(5, bool), None)

    inputs = {"observations": observations} | ({"memory": memory} if memory.size else {})
    for outputs, _ in run_exports(
        Checkpoint(tmp_path, config, spaces, 0, state), tmp_path, **inputs
    ):
        np.testing.assert_allclose(outputs["probabilities"], np.exp(expected.log_policy), atol=1e-4)
        np.testing.assert_allclose(outputs["value"], expected.values, atol=1e-4)
        np.testing.assert_allclose(outputs.get("next_memory", memory), expected.memory, atol=1e-4)


def test_the_pretrained_pong_agent_exports_faithfully_on_real_frames(tmp_path):
    checkpoint = latest("pretrained:pong")
    frames = play(*one_env(checkpoint.config.game_spec())[:2], random_actions(300, 6))[
        "observations"
    ]
    expected = load_policy(checkpoint).act(frames, None, None, None)
    for outputs, metadata in run_exports(checkpoint, tmp_path, observations=frames):
        np.testing.assert_allclose(outputs["probabilities"], np.exp(expected.log_policy), atol=1e-4)
        np.testing.assert_allclose(outputs["value"], expected.values, atol=1e-4)
        assert metadata["action_names"][:3] == ["NOOP", "FIRE", "RIGHT"]
        assert metadata["preprocessing"]["frame_size"] == 42


@pytest.mark.parametrize("game", pretrained_agents())
def test_pretrained_agents_are_weights_only_and_take_small_frames(game):
    checkpoint = latest(f"pretrained:{game.title()}")
    assert (checkpoint.config.env, checkpoint.training) == (game, None)
    assert checkpoint.spaces.observation_shape[:2] == (42, 42)
    assert {each.dtype.name for each in checkpoint.policy["weights"].values()} == {"float32"}


def test_pretrained_agents_are_small():
    assert sum(path.stat().st_size for path in pretrained_agents().values()) < 20e6


def test_an_export_says_which_action_is_the_first(tmp_path):
    config, spaces = configure(env="tests.odd_envs:Structured-v0", alg="ars")
    checkpoint = Checkpoint(tmp_path, config, spaces, 0, build_policy(config, spaces).get_state())
    for _, metadata in run_exports(checkpoint, tmp_path, observations=np.zeros((1, 4), "f4")):
        assert (metadata["first_action"], metadata["action_names"]) == (-1, ["-1", "0", "1"])
