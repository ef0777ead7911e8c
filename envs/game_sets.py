"""Published sets of Atari games, by name."""

from envs.scores import SUBSETS, reference_scores

# Kaiser et al. (2020), "Model-Based Reinforcement Learning for Atari".
_ATARI_100K = (
    *("alien", "amidar", "assault", "asterix", "bank_heist", "battle_zone", "boxing", "breakout"),
    *("chopper_command", "crazy_climber", "demon_attack", "freeway", "frostbite", "gopher", "hero"),
    *("jamesbond", "kangaroo", "krull", "kung_fu_master", "ms_pacman", "pong", "private_eye"),
    *("qbert", "road_runner", "seaquest", "up_n_down"),
)


def game_sets() -> dict[str, tuple[str, ...]]:
    return {
        **{name: tuple(games) for name, games in SUBSETS.items()},
        "atari100k": _ATARI_100K,
        "atari57": tuple(reference_scores()),
    }
