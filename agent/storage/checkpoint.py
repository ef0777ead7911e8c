"""Checkpoints: writing one, reading and checking one, and finding the one that a user means."""

import contextlib
import dataclasses
import hashlib
import math
import re
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agent import plugins
from agent.config.learners import learner_of
from agent.config.resolve import load_plugins
from agent.config.schema import keyword
from agent.config.settings import Config
from agent.errors import BadInput
from agent.interfaces import State
from agent.scores.best import BEST, Score
from agent.scores.stats import STOP_SCORE_EPISODES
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
    best_among_checkpoints,
    migrate_checkpoint,
    wrapper_states_by_game,
)
from agent.storage.segments import segments_needed, verify_segments
from envs.protocol import Spaces
from envs.wrapper_state import states_as_array, states_from_array

FOLDER, KEPT = "checkpoints", "kept"
WHICH = ("latest", "best")
_PRETRAINED, _PRETRAINED_PREFIX = Path(__file__).parent.parent / "pretrained", "pretrained:"
_MAX_OBSERVATION_SIZE = 1 << 27
_NAME = re.compile(r"step-(\d+)\.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    """A saved agent: weights, settings and preprocessing. A run also saves `training` with it."""

    path: Path
    config: Config
    spaces: Spaces
    agent_steps: int
    policy: State
    training: State | None = None  # everything else that resuming needs
    format_version: int = FORMAT_VERSION
    wrapper_states: tuple[str, ...] = ()  # one for each game
    code: Mapping[str, str] = dataclasses.field(default_factory=dict)  # plug-ins' fingerprints
    score: Score | None = None  # only in a run's best agent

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
        """The wrappers' state, for an agent that plays a single game."""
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
        """The numbers of the replay segments that are needed to resume from this checkpoint."""
        with expecting_valid(self.path):
            return segments_needed(self.training)

    def member(self, number: int) -> "Checkpoint":
        """This checkpoint with the weights of another member of its ARS population."""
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
    """A checkpoint's tree (docs/formats.md) without its arrays: quick, but not verified."""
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
    # A plug-in is imported only if the user names it. Until then its shapes cannot be checked.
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
    """The pretrained agents are stored in half precision."""
    return weight.astype(np.float32) if weight.dtype == np.float16 else weight


@contextlib.contextmanager
def expecting_valid(path: Path) -> Iterator[None]:
    """Report a missing or ill-typed entry as an unreadable checkpoint, not as a traceback."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"{type(error).__name__}: {error}".partition("\n")[0][:200]
        raise UnreadableCheckpoint(f"{path} does not hold what it claims to ({reason}).") from None


def checkpoint_name(agent_steps: int) -> str:
    return f"step-{agent_steps:012d}.safetensors"


def list_checkpoints(folder: Path) -> list[Path]:
    """The checkpoint files in `folder`, newest first."""
    matches = (_NAME.fullmatch(path.name) for path in folder.glob("step-*"))
    numbered = sorted(((int(match[1]), match[0]) for match in matches if match), reverse=True)
    return [folder / name for _, name in numbered]


def newest_checkpoint(
    folder: Path, warn: Callable[[str], None], to_resume: bool = False
) -> Checkpoint | None:
    """The newest undamaged checkpoint. None if there are none, and an error if all are damaged."""
    problems: list[str] = []
    without_segments = 0  # undamaged checkpoints that need a damaged segment
    for path in list_checkpoints(folder):
        checkpoint = None
        try:
            checkpoint = Checkpoint.read(path)
            if to_resume:
                verify_segments(folder, checkpoint.segments)
        except UnreadableCheckpoint as error:
            problems.append(str(error))
            without_segments += checkpoint is not None
            if without_segments > 1:  # going further back would lose too much training
                raise BadInput(
                    f"{error} The run cannot be resumed without it, but its agent is intact: "
                    "start from that with --load_path and another --log_path."
                ) from None
            continue
        for problem in problems:
            warn(f"{problem} Using {path.name} instead.")
        return checkpoint
    if problems:
        raise BadInput(f"{problems[0]} No earlier checkpoint there is whole.")
    return None


def find_checkpoint(path: Path, warn: Callable[[str], None]) -> Checkpoint:
    """`path` is a file, a run directory, its folder of checkpoints, or pretrained:GAME."""
    if str(path).startswith(_PRETRAINED_PREFIX):
        path = _pretrained(str(path).removeprefix(_PRETRAINED_PREFIX))
    try:
        if not path.exists():
            raise BadInput(f"there is no checkpoint or run directory at {path}.")
        if not path.is_dir():
            return Checkpoint.read(path)
        checkpoint = newest_checkpoint(path / FOLDER if (path / FOLDER).is_dir() else path, warn)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    if checkpoint is None:
        raise BadInput(f"{path} holds no checkpoints: give a run directory or a .safetensors file.")
    return checkpoint


def saved_best(latest: Checkpoint) -> Checkpoint | None:
    """The best agent that was saved by the run of `latest`, with its `score`."""
    if (path := latest.path.with_name(BEST)).exists():
        return Checkpoint.read(path)
    with expecting_valid(latest.path):
        if not (noted := best_among_checkpoints(latest.training or {})):
            return None
    steps, score = noted
    return dataclasses.replace(Checkpoint.read(path.with_name(checkpoint_name(steps))), score=score)


def _find_best(latest: Checkpoint) -> tuple[Checkpoint, Score]:
    """The saved best agent, or the latest agent if the run's last episodes scored as well."""
    agents = [(best, best.score)] if (best := saved_best(latest)) and best.score else []
    with expecting_valid(latest.path):
        tally = latest.training and latest.training["tally"]
        if tally and tally["recent"] and tally["evaluated_steps"] != latest.agent_steps:
            mean = statistics.fmean(score for score, *_ in tally["recent"][-STOP_SCORE_EPISODES:])
            agents.insert(0, (latest, Score(mean)))  # first, so that it wins a tie
    if not agents:
        raise BadInput(f"{latest.path} has no best agent, because no episode had ended.")
    return max(agents, key=lambda each: each[1].mean)


def kept_agents(run: Path, warn: Callable[[str], None]) -> list[Path]:
    """The agents that --keep_every saved, oldest first, and then the run's latest checkpoint."""
    if not list_checkpoints(run / KEPT):
        raise BadInput(
            f"--which all needs a run that was trained with --keep_every: {run} was not."
        )
    latest = find_checkpoint(run, warn).path
    return [*(p for p in list_checkpoints(run / KEPT)[::-1] if p.name < latest.name), latest]


def pretrained_agents() -> dict[str, Path]:
    """The agents that come with the package, by the name of each game's ROM."""
    return {path.stem: path for path in sorted(_PRETRAINED.glob("*.safetensors"))}


def _pretrained(game: str) -> Path:
    agents = pretrained_agents()
    for name, path in agents.items():
        if keyword(game).replace("_", "") == name.replace("_", ""):
            return path
    raise BadInput(f"there is no pretrained {game[:60]!r}; there are {', '.join(agents)}.")


def choose_checkpoint(
    path: str,
    which: str,
    warn: Callable[[str], None],
    member: int | None = None,
    *,
    alg: str | None = None,
    network: str | None = None,
    allow_code_change: bool = False,
) -> tuple[Checkpoint, str]:
    """The latest or the best checkpoint at `path`, and a few words that say which it is.

    If the agent needs plug-ins, the user must allow their import by naming them in `alg` and
    `network`.
    """
    named = {"alg": alg, "network": network}
    load_plugins(named)
    checkpoint, words = _choose(path, which, warn)
    for flag, given in named.items():
        if given not in (None, own := getattr(checkpoint.config, flag)):
            raise BadInput(f"this agent's {flag} is {own}, not {given}.")
    plugins.require_named(
        "this agent", alg=checkpoint.config.alg, network=checkpoint.config.network
    )
    if not allow_code_change:
        checkpoint.check_code(checkpoint.config)
    return checkpoint if member is None else checkpoint.member(member), words


def _choose(path: str, which: str, warn: Callable[[str], None]) -> tuple[Checkpoint, str]:
    if which not in WHICH:
        raise BadInput(f"which = {which!r}: expected one of {', '.join(WHICH)}.")
    checkpoint = find_checkpoint(Path(path), warn)
    if not Path(path).is_dir():
        if which == "best":
            raise BadInput(f"--which best needs a run directory, and {path} is a single agent.")
        return checkpoint, "as named"
    if which == "latest":
        return checkpoint, "latest"
    checkpoint, best = _find_best(checkpoint)
    return checkpoint, f"best by {'evaluation' if best.evaluated else 'training'} score"
