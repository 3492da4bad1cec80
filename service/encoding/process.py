"""The only process that imports torch. It takes one small job at a time; the socket's backlog is its queue."""

import logging
import os
import pickle
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from model.encoders import load_encoder
from model.errors import InputError
from model.pictures import open_picture, thumbnail
from service.children import Parent
from service.encoding.messages import Encoded, Failure, Job
from service.logs import log

NICENESS = 10
# A worker that was paused mid-message must not hold up the others.
TRANSFER_SECONDS = 5

# Text and image, for the versions on both sides of a swap.
cached_encoder = lru_cache(maxsize=4)(load_encoder)


def run(job: Job, device: str) -> list[Encoded] | Failure:
    inputs: list[Any] = list(job.inputs)
    thumbnails: list[bytes | None] = [None] * len(inputs)
    for index, data in enumerate(job.inputs):
        if isinstance(data, bytes):
            try:
                inputs[index] = open_picture(data)
            except InputError as error:
                return Failure(str(error), index)
            thumbnails[index] = thumbnail(inputs[index])
    if job.source is None:
        return [Encoded(None, small) for small in thumbnails]
    return list(map(Encoded, cached_encoder(job.modality, job.source, device).encode(inputs), thumbnails))


def answer(job: Job, device: str) -> list[Encoded] | Failure:
    try:
        return run(job, device)
    except InputError as error:
        return Failure(str(error))
    except Exception as error:
        log("encoding failed", logging.ERROR, error)
        return Failure(f"encoding failed with {type(error).__name__}")


def main() -> None:
    parent = Parent()
    parent.on_close(partial(os._exit, 0))
    os.nice(NICENESS)  # Readers come first.
    while True:
        connection, _ = parent.listener.accept()
        connection.settimeout(TRANSFER_SECONDS)
        with suppress(OSError, EOFError, pickle.UnpicklingError), connection, connection.makefile("rb") as incoming:
            connection.sendall(pickle.dumps(answer(pickle.load(incoming), parent.assignment.settings.device)))


if __name__ == "__main__":
    main()
