"""The emulator process: serves one `GameBatch` on each of its channels."""

import contextlib
import selectors
from multiprocessing.connection import Connection
from typing import Any

from envs.batch import GameBatch
from envs.buffers import map_buffers
from envs.links import pulse
from envs.processes import enter_child, receive, send
from envs.protocol import GameSpec, Spaces
from envs.recordings import Recording


def serve(setup: dict[str, Any]) -> None:
    spec = GameSpec(**setup["spec"])
    spaces = Spaces(tuple(setup["observation_shape"]), action_names=())
    buffers = map_buffers(spaces, setup["count"], setup["memory"])
    batches: dict[Connection, GameBatch] = {}
    selector = selectors.DefaultSelector()
    channels = [Connection(descriptor) for descriptor, _, _ in setup["shards"]]
    try:
        for channel, (_, start, stop) in zip(channels, setup["shards"], strict=True):
            batches[channel] = GameBatch(
                spec, setup["seed"], range(start, stop), buffers[start:stop], setup["drawable"]
            )
            selector.register(channel, selectors.EVENT_READ, channel)
            send(channel, {})
        while True:
            for key, _ in selector.select():
                _answer(key.data, batches[key.data], channels)
    except Exception as error:  # a game's own, or a closed channel: then nobody is listening
        for channel in channels:
            with contextlib.suppress(OSError):
                send(channel, {"error": f"{type(error).__name__}: {error}"})
    finally:
        for batch in batches.values():
            batch.close()


def _answer(channel: Connection, batch: GameBatch, channels: list[Connection]) -> None:
    match receive(channel)[0]:
        case ["step"]:
            batch.step()
            send(channel, {})
        case ["start", row, seed]:
            batch.start(row, seed)
            send(channel, {})
        case ["record", row]:
            send(channel, {"recording": batch.record(row)})
        case ["replay", row, recording]:
            restored = batch.replay(row, Recording(*recording), pulse(channel, channels))
            send(channel, {"restored": restored})
        case ["render", row]:
            picture = batch.render(row)
            send(channel, {}, *([] if picture is None else [picture]))
        case request:
            raise ValueError(f"unknown request {request}")


if __name__ == "__main__":
    serve(enter_child())
