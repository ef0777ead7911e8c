"""How a run's work is spread over a machine's cores: groups, threads and workers."""

import dataclasses

from agent.config.settings import Config

LAYOUT = ("num_groups", "threads", "workers")

_MOST_THREADS = 8  # batches this small gain nothing from more
# By default. Each group adds Python's own time, of which only one thread can spend any at once.
_MOST_GROUPS = 4
_LEAST_ENVS_A_GROUP = 4
_ALTERNATIVES = 3


def laid_out(config: Config, cores: int) -> Config:
    """With what was left open filled in. A resumed run has its threads, and keeps its groups."""
    groups = config.num_groups
    if config.unrolls and not config.threads and "num_groups" not in config.given:
        groups = max(groups, min(cores // 2, config.num_env // _LEAST_ENVS_A_GROUP, _MOST_GROUPS))
    free_cores = max(1, cores - 1) if config.overlaps else cores  # the updates keep one busy
    return dataclasses.replace(
        config,
        num_groups=groups,
        threads=config.threads or min(cores, _MOST_THREADS),
        workers=min(config.workers or free_cores, config.envs_at_once),
    )


def layouts_to_try(config: Config, cores: int) -> list[dict[str, int]]:
    """The default, and then those nearest to it, with a thread for each group."""
    default = {name: getattr(laid_out(config, cores), name) for name in LAYOUT}
    groups = default["num_groups"]
    nearest = [
        default | {"num_groups": count, "threads": count}
        for count in (groups, 2 * groups, groups // 2, 4 * groups)
        if 1 <= count <= min(config.num_env, cores + 2)
    ]
    return [default, *[each for each in nearest if each != default][:_ALTERNATIVES]]
