"""Whether runs' protocols let their scores be compared."""

from collections import defaultdict
from collections.abc import Sequence

from agent.analysis.logs import Run
from agent.analysis.readers.configs import RULES, UNNAMED, VARIANT
from agent.analysis.words import printable
from agent.display import summaries
from agent.errors import BadInput
from envs.protocol import GameSpec


def protocols_of(runs: Sequence[Run], mixing_allowed: bool) -> list[str]:
    """The protocols in words. Several for Atari, or for any one other game, need permission."""
    examples: dict[str, dict[str, Run]] = defaultdict(dict)
    for run in runs:
        examples["Atari" if run.config.atari else run.config.env].setdefault(in_words(run), run)
    for kinds in examples.values():
        if len(kinds) > 1 and not mixing_allowed:
            one, other = list(kinds.values())[:2]
            first, second = one.scored_protocol, other.scored_protocol
            keys = [key for key in first if first[key] != second[key]]
            key = min(keys, key=lambda key: key == "terminal_on_life_loss")  # it may not matter
            values = ["the default" if p[key] is None else p[key] for p in (first, second)]
            raise BadInput(
                f"these runs have different protocols: {key} is {values[0]} in {one.path} and "
                f"{values[1]} in {other.path}.\nTake them separately, or give --mix_protocols."
            )
    return list(dict.fromkeys(words for kinds in examples.values() for words in kinds))


def in_words(run: Run) -> str:
    if run.config.env == UNNAMED:
        return "unknown"
    protocol = run.scored_protocol
    spec = GameSpec(run.config.env, run.config.atari, **{name: protocol[name] for name in RULES})
    parts = [summaries.protocol(spec)]
    parts += [f"{name} {protocol[name]}" for name in VARIANT if protocol[name]]
    if run.config.atari and not run.evaluation:  # an evaluation plays whole games in any case
        parts.append(f"episodes of {'a life' if protocol['terminal_on_life_loss'] else 'a game'}")
    return printable(", ".join(parts))
