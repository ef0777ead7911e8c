"""Where a run's games are played: the choice among the samplers, and their processes."""

import contextlib
import functools
from collections.abc import Callable

from agent.algorithms.ars.noise_table import make_noise
from agent.algorithms.ars.trials import TrialPlayer
from agent.algorithms.ars.workers import LocalTrials, RemoteTrials
from agent.backend.threads import ThreadPool
from agent.config.learners import graph_of
from agent.config.settings import Config
from agent.experience.ray.pool import RayPool
from agent.experience.ray.sampler import GroupPlayer, RemoteSampler
from agent.experience.sampler import LocalSampler
from agent.interfaces import Policy, Sampler, Spectator
from agent.machine import usable_cores
from agent.playing.loading import policy_for_acting
from agent.streams import hold_back_standard_error
from envs.protocol import Spaces
from envs.vector import VectorEnv

_ACTORS_A_CORE = 4  # the most, when Ray is started here

SamplerMaker = Callable[[Policy, ThreadPool, Spectator], Sampler]


def envs_are_watchable(config: Config) -> bool:
    return config.unrolls and not config.ray_address


def start_envs(config: Config, spaces: Spaces, resources: contextlib.ExitStack) -> SamplerMaker:
    """In two stages, so that local workers load while TensorFlow does."""
    start = _start_rollouts if config.unrolls else _start_trials
    if not config.ray_address:
        return start(config, spaces, resources, None)
    cores = usable_cores()
    local_cpus = min(config.ray_workers or cores, config.parallel_jobs, _ACTORS_A_CORE * cores)
    with hold_back_standard_error():
        pool = RayPool(config.ray_address, local_cpus, config.worker_timeout)
    resources.callback(pool.close)
    return start(config, spaces, resources, pool)


def _actor_count(config: Config, pool: RayPool) -> int:
    return min(config.ray_workers or pool.cpus, config.parallel_jobs)


def _start_rollouts(
    config: Config, spaces: Spaces, resources: contextlib.ExitStack, pool: RayPool | None
) -> SamplerMaker:
    spec, seed, count = config.game_spec(), config.seed, config.num_env
    if pool:
        make_policy = functools.partial(policy_for_acting, config, spaces)
        pool.start(_actor_count(config, pool), GroupPlayer, spec, spaces, seed, make_policy)
        return lambda policy, *_: RemoteSampler(
            pool, spaces, config.groups, seed, policy.initial_memory(count)
        )
    games = VectorEnv(
        spec,
        spaces,
        count=count,
        groups=config.num_groups,
        workers=config.workers or 1,
        seed=seed,
        timeout=config.worker_timeout,
        drawable=config.view or config.save_video_interval > 0,
    )
    resources.callback(games.close)

    def make_sampler(policy: Policy, threads: ThreadPool, spectator: Spectator) -> Sampler:
        games.wait_until_ready()
        return LocalSampler(games, threads, seed, policy.initial_memory(count), spectator)

    return make_sampler


def _start_trials(
    config: Config, spaces: Spaces, resources: contextlib.ExitStack, pool: RayPool | None
) -> SamplerMaker:
    spec, noise = config.game_spec(), make_noise(config.seed)
    graph = graph_of(config, spaces)
    if pool:
        pool.start(_actor_count(config, pool), TrialPlayer, spec, graph, pool.share(noise))
        return lambda *_: RemoteTrials(pool)
    trials = LocalTrials(spec, graph, noise, config.workers or 1, config.worker_timeout)
    resources.callback(trials.close)
    return lambda *_: trials
