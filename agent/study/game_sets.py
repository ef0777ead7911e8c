"""Published sets of Atari games, by name."""

from envs.scores import reference_scores

# Aitchison, Sweetser and Hutter (2023), "Atari-5": the games that best predict the median of all.
_ATARI_5 = ("battle_zone", "double_dunk", "name_this_game", "phoenix", "qbert")
_ATARI_10 = (*_ATARI_5, "amidar", "bowling", "frostbite", "kung_fu_master", "riverraid")
# Kaiser et al. (2020), "Model-Based Reinforcement Learning for Atari".
_ATARI_100K = (
    *("alien", "amidar", "assault", "asterix", "bank_heist", "battle_zone", "boxing", "breakout"),
    *("chopper_command", "crazy_climber", "demon_attack", "freeway", "frostbite", "gopher", "hero"),
    *("jamesbond", "kangaroo", "krull", "kung_fu_master", "ms_pacman", "pong", "private_eye"),
    *("qbert", "road_runner", "seaquest", "up_n_down"),
)


def game_sets() -> dict[str, tuple[str, ...]]:
    return {
        "atari5": _ATARI_5,
        "atari10": _ATARI_10,
        "atari100k": _ATARI_100K,
        "atari57": tuple(reference_scores()),
    }
