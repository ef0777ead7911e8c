import ale_py
import gymnasium
import numpy as np
import pytest

from agent.errors import BadInput
from envs.atari import AtariEnvironment, unwrapped_reward
from envs.making import make_environment
from envs.protocol import GameSpec
from tests.envs.playing import one_env, play, random_actions

gymnasium.register_envs(ale_py)


@pytest.mark.parametrize("rom", ["pong", "space_invaders", "breakout", "qbert", "air_raid"])
def test_frames_and_scores_agree_with_gymnasium(rom):
    """Deliberate differences: no-op counts come from our own seeds, FIRE is ours (both off here),
    and a mean that ends in exactly one half may round the other way."""
    reference = gymnasium.wrappers.AtariPreprocessing(
        ale_py.env.AtariEnv(rom, frameskip=1, repeat_action_probability=0.0), noop_max=0
    )
    first, _ = reference.reset(seed=0)
    spec = GameSpec(rom, noop_max=0, fire_reset=False, terminal_on_life_loss=False)
    batch, buffers, num_actions = one_env(spec)
    ours, theirs, score = [buffers.observations[0, ..., -1].copy()], [first], 0
    for action in random_actions(700, num_actions):
        step = play(batch, buffers, [action])
        frame, reward, over, _, _ = reference.step(action)
        score += reward
        assert (step["scores"][0], step["episode_ended"][0]) == (score, over)
        if over:
            break
        ours.append(step["observations"][0, ..., -1])
        theirs.append(frame)
    difference = np.abs(np.array(ours, int) - theirs)
    assert len(ours) > 100
    assert difference.max() <= 1
    assert difference.mean() < 0.002


def test_score_is_raw_and_spans_lives_while_rewards_are_signs():
    batch, buffers, num_actions = one_env(GameSpec("space_invaders"))
    steps = play(batch, buffers, random_actions(1200, num_actions))
    end = steps["episode_ended"].argmax()
    game = {name: column[: end + 1] for name, column in steps.items()}
    assert game["episode_ended"][-1]
    assert game["terminated"].sum() == 3  # lives
    assert set(game["rewards"]) == {0, 1}
    assert game["scores"][-1] >= 5 * game["rewards"].sum()
    assert game["lengths"][-1] == end + 1
    assert steps["lengths"][end + 1] == 1  # no step is spent on the reset
    for stack in game["observations"][game["terminated"]]:
        assert not stack[..., :-1].any()
        assert stack[..., -1].any()


def lives_after_each_loss(spec):
    """Of a game that is played at random until it shows no lives, and left alone from then on."""
    game, lives = AtariEnvironment(spec), []
    game.reset(0)
    for action in random_actions(3000, len(game.action_names)):
        outcome = game.step(action if game.ale.lives() else 0)
        lives += [game.ale.lives()] * outcome.life_lost
        if outcome.game_over or outcome.capped:
            break
    return lives, outcome.game_over


@pytest.mark.parametrize(
    ("spec", "lives"),
    [
        (GameSpec("bank_heist"), [3, 2, 1, 0]),
        (GameSpec("donkey_kong", max_frames=12_000), [1, 0]),  # it waits for FIRE at 0 too
        (GameSpec("qbert", fire_reset=False), [3, 2, 1]),  # it shows 0 only once it is over
    ],
)
def test_a_life_is_lost_wherever_the_game_goes_on(spec, lives):
    assert lives_after_each_loss(spec) == (lives, True)


def test_points_in_the_hidden_steps_after_a_lost_life_are_rewarded():
    game = AtariEnvironment(GameSpec("riverraid", clip_rewards=False))
    game.reset(0)
    outcomes = [game.step(action) for action in random_actions(310, 18)]
    assert [each.reward for each in outcomes if each.life_lost] == [30]
    assert sum(each.reward for each in outcomes) == game.score


def test_a_new_episodes_picture_holds_nothing_of_the_last():
    game = AtariEnvironment(GameSpec("pong", noop_max=0, fire_reset=False), drawable=True)
    game.reset(0)
    first = game.render()
    for _ in range(30):
        game.step(2)
    game.reset(0)
    np.testing.assert_array_equal(game.render(), first)


def test_a_lost_life_need_not_end_the_episode():
    batch, buffers, _ = one_env(GameSpec("breakout", terminal_on_life_loss=False))
    steps = play(batch, buffers, [0] * 400)
    assert steps["episode_ended"].any()
    np.testing.assert_array_equal(steps["terminated"], steps["episode_ended"])


@pytest.mark.parametrize(("fire_reset", "capped"), [(True, False), (False, True)])
def test_fire_serves_for_an_idle_agent(fire_reset, capped):
    batch, buffers, _ = one_env(GameSpec("breakout", fire_reset=fire_reset, max_frames=2000))
    steps = play(batch, buffers, [0] * 500)
    end = steps["episode_ended"].argmax()
    assert steps["episode_ended"][end]
    assert (steps["capped"][end], steps["truncated"][end]) == (capped, capped)
    assert steps["terminated"][end] != capped


def test_the_cap_counts_frames_and_keeps_the_last_observation():
    spec = GameSpec("pong", noop_max=0, fire_reset=False, max_frames=40)
    steps = play(*one_env(spec)[:2], [2] * 10)
    uncut = play(*one_env(GameSpec("pong", noop_max=0, fire_reset=False))[:2], [2] * 10)
    assert steps["truncated"].tolist() == [False] * 9 + [True]
    np.testing.assert_array_equal(steps["final_observations"][-1], uncut["observations"][-1])


def test_an_episode_that_ends_within_its_hidden_steps_still_ends():
    steps = play(*one_env(GameSpec("pong", max_frames=1))[:2], [0, 0])
    assert steps["capped"].tolist() == [True, True]


def test_fire_is_found_by_name_where_it_comes_first():
    game = AtariEnvironment(GameSpec("backgammon"))
    assert game.action_names[:2] == ("FIRE", "RIGHT")
    assert game._serve == [ale_py.Action.FIRE.value, ale_py.Action.RIGHT.value]


def test_full_action_space():
    assert len(AtariEnvironment(GameSpec("pong", full_action_space=True)).action_names) == 18


class Recorder:
    def __init__(self, ale):
        self.ale, self.actions = ale, []

    def act(self, action):
        self.actions.append(action)
        return self.ale.act(action)

    def __getattr__(self, name):
        return getattr(self.ale, name)


def test_stickiness_is_drawn_for_each_frame():
    game = AtariEnvironment(GameSpec("pong", sticky=0.25, noop_max=0, fire_reset=False))
    game.ale = recorder = Recorder(game.ale)
    game.reset(0)
    for action in [2, 3] * 300:
        game.step(action)
    wanted = np.tile([ale_py.Action.RIGHT.value, ale_py.Action.LEFT.value], 300)
    late = (np.reshape(recorder.actions, (600, 4)) != wanted[:, None]).mean(axis=0)
    assert late == pytest.approx([0.25, 0.0625, 0.016, 0.004], abs=0.04)


def test_noop_starts_cover_one_to_the_maximum():
    game = AtariEnvironment(GameSpec("pong", noop_max=3, fire_reset=False))
    game.ale = recorder = Recorder(game.ale)
    counts = set()
    for seed in range(20):
        recorder.actions.clear()
        game.reset(seed)
        counts.add(len(recorder.actions))
    assert counts == {1, 2, 3}


def test_flicker_blanks_frames_and_leaves_the_game_alone():
    actions = random_actions(400, 6)
    steady, flickering = (
        play(*one_env(GameSpec("pong", flicker=chance))[:2], actions)["observations"][..., -1]
        for chance in (0, 0.25)
    )
    blank = ~flickering.any(axis=(1, 2))
    assert 0.2 < blank.mean() < 0.3
    np.testing.assert_array_equal(flickering[~blank], steady[~blank])


def test_ram_is_the_consoles_own():
    ram = play(*one_env(GameSpec("pong", ram=True))[:2], [0] * 200)
    assert ram["observations"].shape == (200, 128)
    assert 255 * ram["observations"][-1, 13] == pytest.approx(-ram["scores"][-1])  # the opponent's
    assert ram["scores"][-1] < -2


def test_a_lost_life_leaves_the_ram_whole():
    ended, went_on = (
        play(*one_env(GameSpec("breakout", ram=True, terminal_on_life_loss=ends))[:2], [0] * 60)
        for ends in (True, False)
    )
    assert ended["terminated"].any()
    np.testing.assert_array_equal(ended["observations"], went_on["observations"])
    assert np.count_nonzero(ended["observations"][ended["terminated"]][0]) > 80


def test_a_mode_and_a_difficulty_are_gymnasiums_in_every_episode_of_a_run():
    reference = ale_py.env.AtariEnv(
        "space_invaders", mode=5, difficulty=1, obs_type="ram", repeat_action_probability=0.0
    )
    reference.reset(seed=0)
    actions = random_actions(100, 6)
    expected = np.array([reference.step(action)[0] for action in actions])
    rules = {"ram": True, "noop_max": 0, "fire_reset": False, "terminal_on_life_loss": False}

    def second_game(**variant):
        batch, buffers, _ = one_env(GameSpec("space_invaders", **rules, **variant))
        play(batch, buffers, [1] * 20)
        batch.start_evaluation(1, wrapper_state="")
        return np.rint(255 * play(batch, buffers, actions)["observations"])

    np.testing.assert_array_equal(second_game(mode=5, difficulty=1), expected)
    assert (second_game(mode=5) != expected).any()
    assert (second_game(difficulty=1) != expected).any()


def test_a_wrong_difficulty_lists_those_of_the_game():
    with pytest.raises(BadInput, match=r"Breakout has no difficulty 2; it has 0, 1\."):
        AtariEnvironment(GameSpec("breakout", difficulty=2))


def test_a_counter_that_runs_over_keeps_counting():
    game = make_environment(GameSpec("asterix"))
    game.reset(0)
    for address, digits in ((0x5E, 0x99), (0x5F, 0x99), (0x60, 0x50)):
        game.ale.setRAM(address, digits)
    rewards = [game.step(action).reward for action in random_actions(300, 9)]
    assert game.score > 1_000_000
    assert set(rewards) == {0, 1}


@pytest.mark.parametrize(
    ("reward", "score", "expected"),
    [
        (-9990, 9995, 10),
        (-999_950, 1_999_950, 50),
        (-999_950, 999_849, 50),
        (-199_900, 199_900, 100),
        (-99_999_800, 99_999_900, 200),
        (-9500, -3000, -9500),
        (-1000, 1000, -1000),
        (-2000, 950_599, -2000),
    ],
)
def test_a_real_loss_is_not_taken_for_a_counter_running_over(reward, score, expected):
    assert unwrapped_reward(reward, score) == expected
