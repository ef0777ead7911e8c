"""Play a game yourself, in a window, and see your score beside the references."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from agent.cli import evaluate
from agent.cli.agents import GameOptions, open_game
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import settings_of
from agent.display import summaries
from agent.display.scene import SceneMaker
from agent.display.terminal import say, table
from agent.display.viewer import PlayerViewer, Quit
from agent.errors import BadInput
from agent.experience.random_policy import RandomPolicy
from agent.playing.evaluation import reference_for
from agent.playing.step_by_step import game_for_a_person, play_through
from agent.signals import StopSignals
from agent.storage.checkpoint import pretrained_agents
from envs.making import describe
from envs.view import AgentView


def run(arguments: Sequence[str]) -> int:
    options = GameOptions(
        **parse_flags(Parser("play", __doc__), settings_of(GameOptions), arguments)
    )
    if not options.env:
        raise BadInput("give the game, as in --env Breakout. `atari-agent games` lists them.")
    config = open_game(options).config
    spec = game_for_a_person(config.game_spec())
    spaces = describe(spec)
    scenes = SceneMaker(config.game_title, spaces.action_names)
    score, who = 0.0, "you, until you quit"
    with (
        contextlib.closing(PlayerViewer(scenes, config.step_seconds)) as viewer,
        AgentView(spec, "rgb_array") as env,
        contextlib.suppress(Quit),
    ):
        idle = RandomPolicy(spaces.num_actions)
        for moment in play_through(env, idle, options.seed, 0, person=viewer):
            score = moment.score
        who = "you"
    scores = {who: score}
    if reference := reference_for(spec):
        scores |= {"the random policy": reference.random, "the human reference": reference.human}
    if config.env in pretrained_agents() and not spec.wrappers and not spec.ram:
        say("Our agent now plays the same game.")
        ours = evaluate.Options(**vars(options), checkpoint=f"pretrained:{config.env}", episodes=1)
        if report := evaluate.evaluate(replace(ours, sticky=spec.sticky), StopSignals()):
            scores["our agent"] = report["mean"]
    say(f"{config.game_title}: {summaries.protocol(spec)}")
    say("\n".join(table([(f"  {name}", f"{value:,.1f}") for name, value in scores.items()])))
    return 0
