"""An extra environment for `--view`, when the sampler cannot show a training environment."""

import contextlib
import threading

from agent.config.settings import Config
from agent.errors import NotFinite
from agent.experience.unrolling import show_step
from agent.interfaces import Policy, Spectator
from agent.seeds import Stream, derive_seed, generator
from envs.protocol import Spaces
from envs.vector import VectorEnv


class Demonstration:
    """Plays the current policy in real time, on its own thread. Training is not affected."""

    def __init__(self, config: Config, spaces: Spaces, policy: Policy, viewer: Spectator) -> None:
        self._stop = threading.Event()
        self._thread = threading.Thread(
            target=self._play, args=(config, spaces, policy, viewer), daemon=True
        )
        self._thread.start()

    def _play(self, config: Config, spaces: Spaces, policy: Policy, viewer: Spectator) -> None:
        seed = derive_seed(config.seed, Stream.DEMONSTRATION)
        (env,) = VectorEnv(config.game_spec(), spaces, count=1, seed=seed, drawable=True).groups
        now, memory = env.buffers, policy.initial_memory(1)
        random = generator(seed, Stream.DEMONSTRATION)
        with contextlib.suppress(NotFinite):  # the training loop reports a divergence
            while not self._stop.wait(config.step_seconds):
                decision = policy.act(now.observations, memory, now.first, random.random(1))
                show_step(viewer, env, memory, decision)
                env.step(decision.actions)
                memory = decision.memory

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
