"""Making a game from its specification."""

import contextlib

from envs.flicker import Flickering
from envs.protocol import Game, GameSpec, Spaces


def make_game(spec: GameSpec, drawable: bool = False) -> Game:
    game = _steady_game(spec, drawable)
    return Flickering(game, spec.flicker) if spec.flicker else game


def _steady_game(spec: GameSpec, drawable: bool) -> Game:
    if spec.atari:
        from envs.atari import AtariGame

        return AtariGame(spec, drawable)
    from envs.gymnasium_game import GymnasiumGame

    return GymnasiumGame(spec, drawable)


def describe(spec: GameSpec) -> Spaces:
    """Load the game once to learn what an agent sees and may do."""
    with contextlib.closing(make_game(spec)) as game:
        if len(game.frame_shape) == 1:
            return Spaces(game.frame_shape, game.action_names)
        return Spaces((spec.frame_size, spec.frame_size, spec.frame_stack), game.action_names)
