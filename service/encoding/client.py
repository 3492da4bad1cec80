"""Ask the encoder process for vectors and thumbnails, without blocking the event loop."""

import asyncio
import pickle
from collections.abc import Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import AnyStr

from model.errors import InputError
from model.manifest import FeatureSource
from service import limits
from service.encoding.messages import SOCKET_NAME, Encoded, Failure, Job
from service.errors import Capacity, Refusal

# Small, so that one title does not wait behind a whole batch of photos.
JOB_SIZES = {"text": 32, "image": 4}


class Encoders:
    def __init__(self, folder: Path) -> None:
        self.path = folder / SOCKET_NAME
        self.queue = Capacity("texts and photos to encode", limits.WAITING_ENCODINGS)

    async def encode(self, modality: str, source: FeatureSource | None, inputs: Mapping[str, AnyStr]) -> list[Encoded]:
        """`inputs` are keyed by the field to blame for each."""
        results: list[Encoded] = []
        if not inputs:
            return results
        with self.queue.take():
            remaining = iter(inputs)
            while fields := list(islice(remaining, JOB_SIZES[modality])):
                answer = await self.call(Job(modality, source, [inputs[field] for field in fields]))
                if isinstance(answer, Failure):
                    if answer.culprit is None:
                        raise Refusal(503, answer.reason)
                    raise InputError(f"{fields[answer.culprit]}: {answer.reason}")
                results += answer
        return results

    async def warm(self, sources: Mapping[str, FeatureSource]) -> str | None:
        """Load the encoders, if they are not loaded; returns what is wrong."""
        for modality, source in sources.items():
            if source.encoder and isinstance(answer := await self.call(Job(modality, source, [])), Failure):
                return answer.reason
        return None

    async def call(self, job: Job) -> list[Encoded] | Failure:
        try:
            async with asyncio.timeout(limits.ENCODING_SECONDS):
                reader, writer = await asyncio.open_unix_connection(str(self.path))
                with closing(writer):
                    writer.write(pickle.dumps(job))
                    answer: list[Encoded] | Failure = pickle.loads(await reader.read())
                    return answer
        except (OSError, EOFError, pickle.UnpicklingError):
            return Failure("the encoder process did not answer; try again shortly")
