"""How a run's work is spread over a machine's cores: groups, threads and workers."""

from agent.config.resolve import machine_defaults
from agent.config.settings import Config

LAYOUT = ("num_groups", "threads", "workers")

_ALTERNATIVES = 3


def layouts_to_try(config: Config, cores: int) -> list[dict[str, int]]:
    """The default, and then those nearest to it, with a thread for each group."""
    default = machine_defaults(config, cores)
    groups = default["num_groups"]
    nearest = [
        default | {"num_groups": count, "threads": count}
        for count in (groups, 2 * groups, groups // 2, 4 * groups)
        if 1 <= count <= min(config.num_env, cores + 2)
    ]
    return [default, *[each for each in nearest if each != default][:_ALTERNATIVES]]
