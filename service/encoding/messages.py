"""What passes between a worker and the encoder process: one pickle each way, over a socket in a private folder."""

from typing import NamedTuple

from model.arrays import Floats
from model.manifest import FeatureSource

SOCKET_NAME = "encoders"


class Job(NamedTuple):
    """Texts, or pictures as uploaded. With no inputs it only loads the encoder; with no source, makes thumbnails."""

    modality: str
    source: FeatureSource | None
    inputs: list[str] | list[bytes]


class Encoded(NamedTuple):
    vector: Floats | None
    thumbnail: bytes | None = None


class Failure(NamedTuple):
    reason: str
    # The input at fault; None when the encoder is.
    culprit: int | None = None
