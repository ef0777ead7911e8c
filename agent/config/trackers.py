"""The experiment trackers that the setting `track` can name."""

import importlib.util

from agent.errors import BadInput, suggestion
from envs.protocol import split_list

TRACKERS = ("mlflow", "wandb")  # each is also the name of its module and of its extra


def tracker_names(track: str | None) -> list[str]:
    """Each of them once. Refuses one that is unknown or not installed."""
    names = list(dict.fromkeys(name.lower() for name in split_list(track)))
    for name in names:
        if name not in TRACKERS:
            raise BadInput(
                f"track takes {' or '.join(TRACKERS)}, or both with a comma, not {name!r}."
                f"{suggestion(name, TRACKERS)} TensorBoard's events are always written."
            )
        spec = importlib.util.find_spec(name)
        if not spec or not spec.origin:  # W&B leaves folders called wandb, which would import
            raise BadInput(f'--track {name} needs the extra `{name}`: pip install ".[{name}]"')
    return names
