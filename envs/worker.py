"""The emulator process: serves one `EnvBatch` on each of its channels."""

import contextlib
import selectors
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from agent.errors import EnvFailure, error_report
from agent.processes import enter_child, receive, send
from envs.batch import EnvBatch
from envs.buffers import map_buffers
from envs.protocol import GameSpec, Spaces
from envs.recordings import Recording
from envs.workers.links import Reply, pulse


def serve(setup: dict[str, Any]) -> None:
    spec, spaces = GameSpec(**setup["spec"]), Spaces(**setup["spaces"])
    buffers = map_buffers(spaces, setup["count"], setup["memory"])
    batches: dict[Connection, EnvBatch] = {}
    selector = selectors.DefaultSelector()
    channels = [Connection(descriptor) for descriptor, _, _ in setup["shards"]]
    try:
        for channel, (_, start, stop) in zip(channels, setup["shards"], strict=True):
            batches[channel] = EnvBatch(
                spec, setup["seed"], range(start, stop), buffers[start:stop], setup["drawable"]
            )
            selector.register(channel, selectors.EVENT_READ, channel)
            send(channel, {})
        while True:
            for key, _ in selector.select():
                channel, request = key.data, receive(key.data)[0]
                reply, arrays = respond(batches[channel], request, pulse(channel, channels))
                send(channel, reply, *arrays)
    except Exception as error:  # a game's own, or a closed channel: then nobody is listening
        final = isinstance(error, EnvFailure)
        reply = {"failure": str(error)} if final else {"error": error_report(error)}
        for channel in channels:
            with contextlib.suppress(OSError):
                send(channel, reply)
    finally:
        for batch in batches.values():
            batch.close()


def respond(batch: EnvBatch, request: Sequence[Any], on_step: Callable[[], None]) -> Reply:
    match request:
        case ["step"]:
            batch.step()
        case ["start_evaluation", row, seed, wrapper_state]:
            batch.start_evaluation(row, seed, wrapper_state)
        case ["record", row]:
            return {"recording": batch.record(row)}, []
        case ["replay", row, recording]:
            return {"restored": batch.replay(row, Recording(*recording), on_step)}, []
        case ["render", row]:
            picture = batch.render(row)
            return {}, [] if picture is None else [picture]
        case _:
            raise ValueError(f"unknown request {request}")
    return {}, []


if __name__ == "__main__":
    serve(enter_child())
