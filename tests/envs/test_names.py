import ale_py
import gymnasium
import pytest

from agent.errors import BadInput
from envs.names import atari_games, resolve, title
from envs.scores import reference_scores

gymnasium.register_envs(ale_py)


@pytest.mark.parametrize(
    ("name", "game", "sticky"),
    [
        ("Pong", "pong", None),
        ("\uff30\uff4f\uff4e\uff47", "pong", None),  # full-width letters
        (" pong ", "pong", None),
        ("space_invaders", "space_invaders", None),
        ("SpaceInvaders", "space_invaders", None),
        ("Space Invaders", "space_invaders", None),
        ("Ms. Pac-Man", "ms_pacman", None),
        ("Q*bert", "qbert", None),
        ("PongNoFrameskip-v4", "pong", 0),
        ("PongDeterministic-v4", "pong", 0),
        ("PongNoFrameskip-v0", "pong", 0.25),
        ("Pong-v0", "pong", 0.25),
        ("ALE/Pong-v5", "pong", 0.25),
        ("ALE/Pong", "pong", 0.25),
        ("PongNoFrameskip", "pong", 0),
        ("ale_py:ALE/Pong-v5", "pong", 0.25),
        ("ALE/TicTacToe3D-v5", "tic_tac_toe_3d", 0.25),
    ],
)
def test_atari_spellings(name, game, sticky):
    assert resolve(name) == (game, True, sticky, False)


@pytest.mark.parametrize(
    ("name", "game", "sticky"),
    [
        ("AirRaid-ram-v0", "air_raid", 0.25),
        ("MsPacman-ramNoFrameskip-v4", "ms_pacman", 0),
        ("Pong-ramDeterministic-v0", "pong", 0.25),
        ("ALE/Breakout-ram-v5", "breakout", 0.25),
        ("Breakout-ram", "breakout", None),
    ],
)
def test_ram_spellings(name, game, sticky):
    assert resolve(name) == (game, True, sticky, True)


def test_every_id_of_ale_py_has_the_game_and_stickiness_that_it_has_in_gymnasium():
    specs = [spec for spec in gymnasium.registry.values() if "ale_py" in str(spec.entry_point)]
    assert len(specs) > 300
    for spec in specs:
        meant = (spec.kwargs["game"], True, spec.kwargs["repeat_action_probability"], False)
        assert resolve(spec.id) == meant


@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        ("cartpole", "CartPole-v1"),
        ("CartPole-v0", "CartPole-v0"),
        ("Blackjack-v1", "Blackjack-v1"),  # also the name of an Atari game
        ("toy/catch", "Toy/Catch-v0"),
    ],
)
def test_gymnasium_ids(name, env_id):
    assert resolve(name) == (env_id, False, None, False)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Brekout", "Did you mean Breakout?"),
        ("BrekoutNoFrameskip-v4", "Did you mean Breakout?"),
        ("Pong-v9", "-v0, -v4, -v5"),
        ("Joust", "two players"),
        ("", "unknown game"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(BadInput, match=message):
        resolve(name)


def test_every_listed_name_leads_back_to_its_game():
    assert len(atari_games()) == 104
    assert tuple(resolve(title(game)).game for game in atari_games()) == atari_games()


def test_reference_scores():
    scores = reference_scores()
    assert len(scores) == 57
    assert set(scores) <= set(atari_games())
    assert scores["pong"].normalize(-20.7) == 0
    assert scores["pong"].normalize(14.6) == 1
