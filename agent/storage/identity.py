"""A run's identity: everything that decides its result. Runs with equal identities are the same."""

import dataclasses
import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from agent import plugins
from agent.config.game import REWARD_SHORTHANDS
from agent.config.learners import ALGORITHMS, own_settings, settings_for
from agent.config.schema import Scope, as_text
from agent.config.settings import Config
from agent.errors import BadInput
from agent.interfaces import State
from agent.storage.atomic import write_atomically
from agent.storage.checkpoint import Checkpoint, expecting_valid
from agent.storage.finding import find_checkpoint
from agent.storage.fingerprint import fingerprints
from agent.storage.migrations import (
    fingerprinted_part,
    identity_in_config_file,
    migrate_saved,
)
from envs.protocol import Spaces

IDENTITY = "identity.json"
CODE = "code({})"  # the key in `Identity.traits` for the hash of a plug-in's code
# Settings that suit a run to its machine. They change results only by floating-point rounding.
MACHINE = ("device", "threads", "num_groups", "kernels")
# Ignored when runs are compared: these do not affect learning, or only set other settings.
_INCIDENTAL = (*MACHINE, "protocol", "log_info", *REWARD_SHORTHANDS)


@dataclass(frozen=True)
class Identity:
    settings: Mapping[str, Any]  # as saved with the run
    code: Mapping[str, str] = field(default_factory=dict)  # a hash of each plug-in's code
    load_path: str | None = None
    origin: str | None = None  # a hash of the weights that were loaded from `load_path`
    # Each time `num_timesteps` was raised: the step, the old `num_timesteps`, and whether that
    # changed a schedule, such as the learning rate's decay.
    extensions: tuple[tuple[int, int, bool], ...] = ()
    # Each time a plug-in's code was edited: the step, the plug-in's name, and the old code's hash.
    edits: tuple[tuple[int, str, str], ...] = ()

    @classmethod
    def of_new_run(cls, config: Config, spaces: Spaces) -> Self:
        origin = weights_at(config.load_path) if config.load_path else None
        settings = config.saved_settings(spaces.pixels)
        return cls(settings, fingerprints(config), config.load_path, origin)

    @classmethod
    def of_checkpoint(cls, checkpoint: Checkpoint) -> Self:
        settings = checkpoint.config.saved_settings(checkpoint.spaces.pixels)
        with expecting_valid(checkpoint.path):
            return cls.from_state(settings, (checkpoint.training or {}).get("identity", {}))

    @classmethod
    def of_directory(cls, directory: Path, settings: Mapping[str, Any]) -> Self:
        """Read a run's identity.json. `settings` come from its config.toml; no code is imported."""
        path, settings = directory / IDENTITY, migrate_saved(settings)
        if not path.exists():
            return cls.from_state(settings, identity_in_config_file(directory))
        try:
            return cls.from_state(settings, json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError, AttributeError, RecursionError):
            raise BadInput(
                f"{path} is not as the run wrote it: restore it, or delete it."
            ) from None

    @classmethod
    def from_state(cls, settings: Mapping[str, Any], state: State) -> Self:
        load_path, origin = (state.get(key) and str(state[key]) for key in ("load_path", "origin"))
        return cls(
            settings,
            {fingerprinted_part(p, str(d)): str(d) for p, d in state.get("code", {}).items()},
            load_path or None,
            origin or None,
            tuple((int(a), max(int(b), 1), bool(c)) for a, b, c in state.get("extensions", ())),
            tuple(
                (int(step), fingerprinted_part(str(part), str(digest)), str(digest))
                for step, part, digest in state.get("edits", ())
            ),
        )

    def get_state(self) -> State:
        """The fields to save: all but the settings, which are saved elsewhere already."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key != "settings"}

    def write(self, directory: Path) -> None:
        write_atomically(directory / IDENTITY, f"{json.dumps(self.get_state())}\n".encode())

    def extended(self, old: Config, new: Config, steps: int) -> Self:
        """Record that `num_timesteps` was raised at `steps`, and if any decay schedule changed."""
        with plugins.blaming_if_plugin(new.alg):
            moved = any(
                old.schedules(min(step / old.num_timesteps, 1))
                != new.schedules(step / new.num_timesteps)
                for step in ((1, steps) if steps else ())
            )
        extensions = (*self.extensions, (steps, old.num_timesteps, moved))
        return dataclasses.replace(self, extensions=extensions)

    @functools.cached_property
    def traits(self) -> dict[str, Any]:
        """The values by which runs are compared: settings, starting weights and plug-in code."""
        alg, general = self.settings.get("alg"), settings_for()
        declared = own_settings(alg) if alg in ALGORITHMS else Config.declared()
        # A run from before a setting existed has that setting's default.
        values = {name: each.default for name, each in declared.items()} | dict(self.settings)
        traits = {
            name: value
            for name, value in values.items()
            if name not in _INCIDENTAL
            and (name not in general or general[name].scope is Scope.LEARNING)
        }
        traits["fine_tuned"] = self.load_path is not None
        traits |= {"origin": self.origin} if self.origin else {}
        moved = [_budget(step, budget) for step, budget, moved in self.extensions if moved]
        traits["extended_from"] = "+".join(moved) or None
        for part, digest in self.code.items():
            earlier = [old for _, edited, old in self.edits if edited == part]
            traits[CODE.format(part)] = "+".join([*earlier, digest])
        return traits

    def differences(self, other: "Identity") -> dict[str, tuple[Any, Any]]:
        """For each entry of `traits` that differs: this run's value, and the other run's."""
        return {name: (self.traits[name], other.traits[name]) for name in differing([self, other])}

    def words(self, names: Iterable[str]) -> list[str]:
        """These entries of `traits` as words for a label, such as lr=0.1."""
        words = []
        for name in names:
            value = self.traits.get(name)
            if name == "fine_tuned":
                words += ["(fine-tuned)"] if value else []
            elif value is not None:
                words.append(f"{name}={as_text(value)}")
        return words


def differing(identities: Iterable[Identity]) -> list[str]:
    """The keys of `Identity.traits` whose value is not the same in all of these runs."""
    values = defaultdict(set)
    for identity in identities:
        for name, value in identity.traits.items():
            values[name].add(value)
    return [name for name, each in values.items() if len(each) > 1]


def weights_at(path: str) -> str:
    return find_checkpoint(Path(path), warn=lambda _: None).weights_sha256()[:8]


def _budget(step: int, budget: int) -> str:
    """Describe an old `num_timesteps` that was raised at `step`: "1000@50%" if at step 500.

    The share is rounded to 10%, so that seeds that were stopped at nearby steps compare as equal.
    """
    share = round(step / budget, 1)
    return str(budget) if share >= 1 else f"{budget}@{share:.0%}"
