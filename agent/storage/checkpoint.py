"""What a checkpoint holds: writing one, and reading and checking one."""

import contextlib
import dataclasses
import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agent import plugins
from agent.config.learners import learner_of
from agent.config.settings import Config
from agent.errors import BadInput
from agent.interfaces import State
from agent.scores.best import Score
from agent.storage.config_file import saved_config
from agent.storage.container import (
    FORMAT_VERSION,
    UnreadableCheckpoint,
    read_tree,
    read_values,
    write_tree,
)
from agent.storage.fingerprint import fingerprints
from agent.storage.migrations import (
    migrate_checkpoint,
    wrapper_states_by_game,
)
from agent.storage.segments import segments_needed
from envs.protocol import Spaces
from envs.wrapper_state import states_as_array, states_from_array

_MAX_OBSERVATION_SIZE = 1 << 27


@dataclass(frozen=True)
class Checkpoint:
    """A saved agent: weights, settings, preprocessing and, optionally, the state for resuming."""

    path: Path
    config: Config
    spaces: Spaces
    agent_steps: int
    policy: State
    training: State | None = None  # everything else that resuming needs
    format_version: int = FORMAT_VERSION
    wrapper_states: tuple[str, ...] = ()  # the Gymnasium wrappers' saved state, for each game
    code: Mapping[str, str] = dataclasses.field(default_factory=dict)  # plug-ins' code hashes
    score: Score | None = None  # None unless this file is a run's best agent

    def write(self) -> None:
        tree = {
            "config": self.config.saved_settings(self.spaces.pixels),
            "spaces": vars(self.spaces),
            "agent_steps": self.agent_steps,
            "policy": self.policy,
            "code": dict(self.code),
            "training": self.training,
        }
        if any(self.wrapper_states):
            tree["wrappers"] = states_as_array(self.wrapper_states)
        if self.score:
            tree["score"] = self.score
        write_tree(self.path, tree)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        tree, version = read_tree(path)
        with expecting_valid(path):
            migrate_checkpoint(tree)
            config = saved_config(tree["config"], str(path))
            spaces = Spaces.from_saved(tree["spaces"])
            steps, policy = int(tree["agent_steps"]), tree["policy"]
            policy["weights"] = {name: _widened(each) for name, each in policy["weights"].items()}
            _check_agent(config, spaces, policy)
            wrappers = tuple(states_from_array(tree["wrappers"]) if "wrappers" in tree else ())
            wrappers = wrapper_states_by_game(wrappers, len(config.games), tree["training"])
            code = {part: str(digest) for part, digest in tree["code"].items()}
            score = Score(float(tree["score"][0]), tree["score"][1]) if "score" in tree else None
            training = tree["training"]
            return cls(
                path, config, spaces, steps, policy, training, version, wrappers, code, score
            )

    @property
    def wrapper_state(self) -> str:
        """The saved state of the Gymnasium wrappers, for an agent that plays a single game."""
        return next(iter(self.wrapper_states), "")

    def edited_parts(self, config: Config) -> list[str]:
        """The plug-ins of `config` whose code is no longer what this agent was trained with."""
        now = fingerprints(config) if self.code else {}
        return [part for part in now if self.code.get(part, now[part]) != now[part]]

    def check_code(self, config: Config) -> None:
        if edited := self.edited_parts(config):
            raise BadInput(
                f"the agent in {self.path} was trained with other code for {', '.join(edited)}.\n"
                "Put that code back, or give --allow_code_change to go on."
            )

    @property
    def segments(self) -> range:
        """The numbers of the replay files (see segments.py) that resuming from here needs."""
        with expecting_valid(self.path):
            return segments_needed(self.training)

    def member(self, number: int) -> "Checkpoint":
        """This checkpoint with the weights of agent `number`, if the run trained a population."""
        last = max(len(self.policy.get("members", ())) - 1, 0)
        if not 0 <= number <= last:
            held = f"members 0 to {last}" if last else "one agent, not a population"
            raise BadInput(f"there is no member {number}: {self.path} holds {held}.")
        if not last:
            return self
        with expecting_valid(self.path):
            chosen = {"weights": self.policy["members"][str(number)], "leader": number}
        return dataclasses.replace(self, policy=self.policy | chosen)

    def weights_sha256(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted(self.policy["weights"].items()):
            digest.update(name.encode() + b"\0" + array.astype("<f4").tobytes())
        return digest.hexdigest()


def read_header(path: Path) -> State:
    """A checkpoint's contents (docs/formats.md) without its arrays. The checksum is not checked."""
    with expecting_valid(path):
        return migrate_checkpoint(read_values(path))


def _check_agent(config: Config, spaces: Spaces, policy: State) -> None:
    """Check that a saved agent's sizes fit each other, before any memory is allocated for it."""
    shape = spaces.observation_shape
    if len(shape) not in (1, 3) or min(shape) < 1 or math.prod(shape) > _MAX_OBSERVATION_SIZE:
        raise ValueError(f"no game has observations of shape {shape}")
    if spaces.color and (len(shape) != 3 or spaces.depth < 1):
        raise ValueError(f"observations of shape {shape} hold no colour")
    if len(spaces.own_actions or [()]) != len(config.game_spec().games):
        raise ValueError("it does not have the actions of each of its games")
    if not spaces.action_names:
        raise ValueError("it has no actions")
    members = [policy["members"][str(number)] for number in range(len(policy.get("members", ())))]
    if members and not 0 <= policy["leader"] < len(members):
        raise ValueError("its leader is not one of its members")
    # The weights' shapes cannot be checked if they come from a plug-in that the user has not asked
    # for, since such a plug-in is never imported.
    known = plugins.is_named(config.alg) and plugins.is_named(config.network)
    expected = learner_of(config).build_graph(config, spaces).shapes if known else {}
    own = [name for name in (config.network, config.alg) if plugins.is_plugin(name)]
    if known and own and expected != {name: w.shape for name, w in policy["weights"].items()}:
        raise BadInput(
            f"{' or '.join(own)} no longer builds the layers that this agent was trained with. "
            "Put the earlier code back, or start a new run with another --log_path."
        )
    for weights in (policy["weights"], *members):
        for name, array in weights.items():
            _check_array(name, array, expected.get(name) if known else array.shape, "float32")
        if missing := expected.keys() - weights.keys():
            raise ValueError(f"{config.network} has a weight {min(missing)}, and the file none")
    if config.standardize_observations:
        statistics = policy["statistics"]
        for name in ("mean", "variance"):
            _check_array(
                f"the observations' {name}", statistics[name], spaces.statistics_shape, "float64"
            )
        count = np.broadcast_to(statistics["count"], spaces.statistics_shape)
        if len(statistics) != 3 or count.min() < 0 or statistics["variance"].min() < 0:
            raise ValueError("its observation statistics are not possible")


def _check_array(name: str, array: np.ndarray, shape: tuple[int, ...] | None, dtype: str) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, where the network has {shape}")
    if array.dtype != dtype or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite {dtype}")


def _widened(weight: np.ndarray) -> np.ndarray:
    """Convert float16, in which the pretrained agents are stored, to float32."""
    return weight.astype(np.float32) if weight.dtype == np.float16 else weight


@contextlib.contextmanager
def expecting_valid(path: Path) -> Iterator[None]:
    """Report a missing or ill-typed entry as an unreadable checkpoint, not as a traceback."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        raise UnreadableCheckpoint(f"{path} does not hold what it claims to ({reason}).") from None
