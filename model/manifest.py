"""What a bundle says about itself."""

from typing import Any

from pydantic import BaseModel

from model.changes import Position

FORMAT_VERSION = 5


class FeatureSource(BaseModel, frozen=True):
    """Where one modality's vectors come from. `encoder` is None for precomputed features."""

    dimensions: int
    encoder: str | None = None
    revision: str | None = None
    preprocessing: str | None = None

    @property
    def fingerprint(self) -> str:
        """Equal for two sources exactly when their vectors can be mixed."""
        return f"{self.encoder or 'precomputed'}@{self.revision or ''}/{self.preprocessing or ''}/{self.dimensions}"


class FileRecord(BaseModel):
    size: int
    checksum: str


class Manifest(BaseModel):
    format: int = FORMAT_VERSION
    version: str = ""
    created_at: float
    config: dict[str, Any]
    # By modality: "text" and "image" for the encoders, any name for precomputed features.
    sources: dict[str, FeatureSource]
    text_fields: list[str]
    users: int
    items: int
    interactions: int
    # Seconds since the epoch; None when the interactions had no timestamps.
    newest_timestamp: float | None
    # How far into a store's writes the training data reaches.
    absorbed: Position | None = None
    # One record an epoch: "epoch", "loss", "seconds" and, where validated, "recall@20".
    curve: list[dict[str, float]] = []
    # {"users": n, "ranker": which scorer shipped, "reason": why, "results": {name: {"recall@20": ...}}}
    validation: dict[str, Any] = {}
    files: dict[str, FileRecord] = {}
