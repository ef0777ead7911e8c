"""Play a game yourself, in a window, and see your score beside the random and human scores."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from agent.cli.evaluate import EvaluateOptions, evaluate
from agent.cli.flags import Parser, parse_flags
from agent.config.schema import settings_of
from agent.display import summaries
from agent.display.scene import SceneMaker
from agent.display.terminal import say, table
from agent.display.viewer import PlayerViewer
from agent.errors import BadInput
from agent.playing.evaluation import reference_for
from agent.playing.loading import GameOptions, load_player
from agent.playing.step_by_step import play_step_by_step, with_noop_action
from agent.signals import StopSignals
from agent.storage.finding import pretrained_agents
from envs.view import AgentView


def run(arguments: Sequence[str]) -> int:
    flags = parse_flags(Parser("play", __doc__), settings_of(GameOptions), arguments)
    options = GameOptions(**flags)
    if not options.env:
        raise BadInput("give the game, as in --env Breakout. `atari-agent games` lists them.")
    player = with_noop_action(load_player(options))
    config, spec = player.config, player.config.game_spec()
    with AgentView(spec, "rgb_array") as env:
        scenes = SceneMaker(config.game_title, env.spaces.action_names)
        with contextlib.closing(PlayerViewer(scenes, config.step_seconds)) as viewer:
            for moment in play_step_by_step(env, player.policy(), options.seed, 0, person=viewer):
                scores = {"you" if moment.ended else "you, until you quit": moment.score}
    if reference := reference_for(spec):
        scores |= {"the random policy": reference.random, "the human reference": reference.human}
    if config.env in pretrained_agents() and not spec.wrappers and not spec.ram:
        say("Our agent now plays the same episode.")
        ours = EvaluateOptions(**flags, checkpoint=f"pretrained:{config.env}", episodes=1)
        if report := evaluate(replace(ours, sticky=spec.sticky), StopSignals()):
            scores["our agent"] = report["mean"]
    say(f"{config.game_title}: {summaries.protocol(spec)}")
    say("\n".join(table([(f"  {name}", f"{value:,.1f}") for name, value in scores.items()])))
    return 0
