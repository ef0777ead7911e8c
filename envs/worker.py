"""A process that steps environments for its parent. Each pipe controls one `EnvBatch`."""

import contextlib
import selectors
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from agent.errors import EnvFailure, error_report
from agent.processes import Reply, enter_child, pulse, receive, send
from envs.batch import EnvBatch
from envs.buffers import map_buffers
from envs.protocol import GameSpec, Spaces
from envs.recordings import Recording


def serve(setup: dict[str, Any]) -> None:
    spec, spaces = GameSpec(**setup["spec"]), Spaces(**setup["spaces"])
    buffers = map_buffers(spaces, setup["count"], setup["memory"])
    batches: dict[Connection, EnvBatch] = {}
    selector = selectors.DefaultSelector()
    channels = [Connection(descriptor) for descriptor in setup["channels"]]
    try:
        for channel, (start, stop) in zip(channels, setup["batches"], strict=True):
            slot, own = setup["first_slot"] + start, buffers[start:stop]
            batches[channel] = EnvBatch(spec, setup["seed"], slot, own, setup["drawable"])
            selector.register(channel, selectors.EVENT_READ, channel)
            send(channel, {})
        while True:
            for key, _ in selector.select():
                channel, request = key.data, receive(key.data)[0]
                reply, arrays = respond(batches[channel], request, pulse(channel, channels))
                send(channel, reply, *arrays)
    except Exception as error:  # from an environment, or because the parent closed a pipe
        unusable = isinstance(error, EnvFailure)
        reply = {"failure": str(error)} if unusable else {"error": error_report(error)}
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
            on_step()
        case ["start_evaluation", seed, wrapper_state]:
            batch.start_evaluation(seed, wrapper_state)
        case ["record"]:
            return {"recordings": batch.record()}, []
        case ["restore", row, recording]:
            return {"restored": batch.restore(row, Recording(*recording), on_step)}, []
        case ["render"]:
            picture = batch.render()
            return {}, [] if picture is None else [picture]
        case _:
            raise ValueError(f"unknown request {request}")
    return {}, []


if __name__ == "__main__":
    serve(enter_child())
