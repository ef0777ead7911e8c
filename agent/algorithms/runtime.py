"""What a learner runs on: a device for its network, and processes for its environments."""

import contextlib
import functools
from collections.abc import Callable

from agent.backend.arithmetic import repeatable_arithmetic
from agent.backend.lazy import import_tensorflow, start_tensorflow, tf
from agent.backend.threads import ThreadPool
from agent.config.learners import learner_of
from agent.config.resolve import load_plugins
from agent.config.settings import Config
from agent.experience.ray.pool import RayPool
from agent.experience.ray.sampler import GroupPlayer, RemoteSampler
from agent.experience.sampler import LocalSampler
from agent.interfaces import Policy, Sampler, Spectator, TrainedPolicy
from agent.machine import usable_cores
from agent.streams import hold_back_standard_error
from envs.protocol import Spaces
from envs.vector import VectorEnv

_MAX_LOCAL_ACTORS_PER_CORE = 4

SamplerMaker = Callable[[Policy, ThreadPool, Spectator], Sampler]


class Runtime:
    """Starts TensorFlow, and environments that step together. ARS's subclass starts neither."""

    def start_device(self, config: Config, resources: contextlib.ExitStack) -> str:
        """Prepare for training. Returns the device that is used, "cpu" or "gpu"."""
        device = start_tensorflow(config.device, config.threads or 1, config.busy_threads)
        resources.enter_context(repeatable_arithmetic(device))
        return device

    def start_for_playing(self) -> None:
        """Prepare to act on one observation at a time, for which one CPU thread is enough."""
        start_tensorflow("cpu", threads=1, groups=1)

    def on_the_cpu(self) -> contextlib.AbstractContextManager[object]:
        """A context in which the policy acts on the CPU, without changing any global setting."""
        import_tensorflow()
        return tf.device("/CPU:0")

    def start_envs(
        self, config: Config, spaces: Spaces, resources: contextlib.ExitStack, actors: int | None
    ) -> SamplerMaker:
        """Start the environments' processes. Returns a function that later makes their sampler.

        Making the sampler needs TensorFlow, so putting it off lets TensorFlow load while the
        processes start. On Ray, `actors` defaults to one per CPU.
        """
        if not config.ray_address:
            return self.start_local_envs(config, spaces, resources)
        cores = usable_cores()
        local_cpus = min(actors or cores, config.parallel_jobs, _MAX_LOCAL_ACTORS_PER_CORE * cores)
        with hold_back_standard_error():
            pool = RayPool(config.ray_address, local_cpus, config.worker_timeout)
        resources.callback(pool.close)
        actors = min(actors or pool.cpus, config.parallel_jobs)
        return self.start_ray_envs(config, spaces, pool, actors)

    def start_local_envs(
        self, config: Config, spaces: Spaces, resources: contextlib.ExitStack
    ) -> SamplerMaker:
        envs = VectorEnv(
            config.game_spec(),
            spaces,
            count=config.num_env,
            groups=config.num_groups,
            workers=config.workers or 1,
            seed=config.seed,
            timeout=config.worker_timeout,
            drawable=config.save_video_interval > 0,
        )
        resources.callback(envs.close)

        def make_sampler(policy: Policy, threads: ThreadPool, spectator: Spectator) -> Sampler:
            envs.wait_until_ready()
            memory = policy.initial_memory(config.num_env)
            return LocalSampler(envs, threads, config.seed, memory, spectator)

        return make_sampler

    def start_ray_envs(
        self, config: Config, spaces: Spaces, pool: RayPool, actors: int
    ) -> SamplerMaker:
        make_policy = functools.partial(_policy_in_actor, config, spaces)
        pool.start(actors, GroupPlayer, config.game_spec(), spaces, config.seed, make_policy)
        return lambda policy, *_: RemoteSampler(
            pool, spaces, config.groups, config.seed, policy.initial_memory(config.num_env)
        )


def _policy_in_actor(config: Config, spaces: Spaces) -> TrainedPolicy:
    """Build the policy in a Ray worker, with the learner's thread counts so both round alike."""
    start_tensorflow("cpu", config.threads or 1, config.busy_threads)
    load_plugins({"alg": config.alg, "network": config.network})
    policy: TrainedPolicy = learner_of(config).build_policy(config, spaces)
    return policy
