"""ACKTR (Wu et al. 2017, arXiv:1708.05144): A2C, with natural-gradient steps by K-FAC.

The optimiser is in learning/natural_gradient.py, and its mathematics in optimizers/kfac.py.
"""

from agent.algorithms.a2c import A2C
from agent.config.schema import setting


class ACKTR(A2C):
    class Settings(A2C.Settings):
        """The paper's. docs/learners.md lists where the K-FAC here departs from its."""

        recurrent = False
        ignored_flags = {"max_grad_norm": "it clipped ACKTR's cold start, and there is none"}  # noqa: RUF012

        optimizer: str = setting("kfac", "the update rule", choices=("kfac",), portable=False)
        alg: str = "acktr"
        network: str = "cnn_acktr"
        num_env: int = 32
        nsteps: int = 20
        lr: float = 0.25
        log_interval: int = 10
