"""Frozen pretrained encoders: texts or pictures in, unit vectors out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import AutoTokenizer
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from model.arrays import Floats, unit_rows
from model.devices import resolve_device
from model.errors import InputError
from model.manifest import FeatureSource
from model.pretrained import fastest_precision, load_network, locate, read_settings

Input = TypeVar("Input")

# Tokens in a batch: on a CPU, few enough that the activations stay in its cache.
BATCH_TOKENS = {"cpu": 1024, "cuda": 32768}
PICTURE_TOKENS = 256
LONGEST_TEXT_TOKENS = 512
# Text past this many characters a token is cut before tokenising, so that a huge one costs no more than a long one.
CHARACTERS_PER_TOKEN = 32

# States [texts, tokens, width] and a mask [texts, tokens, 1] to [texts, width]; the scale is normalised away.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, mask: states[:, 0],
    "mean": lambda states, mask: (states * mask).sum(1),
    "max": lambda states, mask: states.masked_fill(mask == 0, -torch.inf).amax(1),
    "lasttoken": lambda states, mask: states[torch.arange(len(states)), mask.sum((1, 2)) - 1],
}


class Encoder(ABC, Generic[Input]):
    """`name` is a Hugging Face model or a local folder. Precision changes the speed, never `source`."""

    modality: str

    def __init__(
        self, name: str, revision: str | None = None, device: str = "cpu", precision: torch.dtype | None = None
    ) -> None:
        self.device = resolve_device(device)
        self.precision = precision or fastest_precision(self.device)
        self._batch_tokens = BATCH_TOKENS.get(self.device.type, BATCH_TOKENS["cpu"])
        try:
            folder, found_name, found_revision = locate(name, revision)
            preprocessing = self._load_preprocessing(folder)
            self._network = load_network(folder, self.device, self.precision)
            with torch.inference_mode():
                _, probe = next(self._batches([self._example()]))
        except Exception as error:  # The hub, the files and the architecture each fail in their own ways.
            cause = " ".join(str(error).split())[:400]
            raise InputError(f"cannot use {name!r} as the {self.modality} encoder: {cause}") from error
        self.source = FeatureSource(
            dimensions=probe.shape[1], encoder=found_name, revision=found_revision, preprocessing=preprocessing
        )

    def encode(self, inputs: Sequence[Input]) -> Floats:
        """Unit vectors [inputs, dimensions]."""
        vectors = np.zeros((len(inputs), self.source.dimensions), np.float32)
        if inputs:
            with torch.inference_mode():
                for rows, batch in self._batches(inputs):
                    vectors[rows] = batch.float().cpu().numpy()
        return unit_rows(vectors)

    @abstractmethod
    def _load_preprocessing(self, folder: Path) -> str:
        """Read the model's own settings, and return their name for the fingerprint."""

    @abstractmethod
    def _example(self) -> Input: ...

    @abstractmethod
    def _batches(self, inputs: Sequence[Input]) -> Iterator[tuple[list[int] | slice, Tensor]]:
        """Rows of `inputs`, and their vectors."""


class TextEncoder(Encoder[str]):
    modality = "text"

    def _load_preprocessing(self, folder: Path) -> str:
        self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if len(self._tokenizer) <= len(self._tokenizer.all_special_tokens):
            raise InputError("it has no vocabulary")
        self._pooling = _pooling_of(folder)
        settings = read_settings(folder / "sentence_bert_config.json", {})
        self._length = settings.get("max_seq_length") or min(self._tokenizer.model_max_length, LONGEST_TEXT_TOKENS)
        self._lower_case = settings.get("do_lower_case", False)
        return f"{self._pooling}-{self._length}"

    def _example(self) -> str:
        return "example"

    def _batches(self, inputs: Sequence[str]) -> Iterator[tuple[list[int], Tensor]]:
        texts = [text[: self._length * CHARACTERS_PER_TOKEN].encode(errors="replace").decode() for text in inputs]
        texts = [text.lower() for text in texts] if self._lower_case else texts
        tokens = self._tokenizer(texts, truncation=True, max_length=self._length)["input_ids"]
        # Sorted by length, a batch holds almost no padding.
        order = sorted(range(len(tokens)), key=lambda row: len(tokens[row]), reverse=True)
        start = 0
        while start < len(order):
            width = len(tokens[order[start]])
            rows = order[start : start + max(1, self._batch_tokens // width)]
            start += len(rows)
            padding = [self._tokenizer.pad_token_id or 0] * width
            ids = torch.tensor([(tokens[row] + padding)[:width] for row in rows], device=self.device)
            mask = (torch.arange(width) < torch.tensor([[len(tokens[row])] for row in rows])).to(ids)
            states = self._network(input_ids=ids, attention_mask=mask).last_hidden_state
            yield rows, POOLINGS[self._pooling](states.float(), mask[..., None])


class ImageEncoder(Encoder[Image.Image]):
    """Takes pictures from `model.pictures.open_picture`."""

    modality = "image"

    def _load_preprocessing(self, folder: Path) -> str:
        self._processor = AutoImageProcessor.from_pretrained(folder, backend="pil", trust_remote_code=False)
        return "pillow"

    def _example(self) -> Image.Image:
        return Image.new("RGB", (224, 224))

    def _batches(self, inputs: Sequence[Image.Image]) -> Iterator[tuple[slice, Tensor]]:
        tower = getattr(self._network, "vision_model", self._network)  # CLIP and its kin also hold a text tower.
        size = self._batch_tokens // PICTURE_TOKENS
        for start in range(0, len(inputs), size):
            rows = slice(start, start + size)
            pixels = self._processor([_middle(picture) for picture in inputs[rows]], return_tensors="pt").pixel_values
            output = tower(pixel_values=pixels.to(self.device, self._network.dtype))
            pooled = output.get("pooler_output")
            yield rows, output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


ENCODERS: dict[str, type[TextEncoder | ImageEncoder]] = {"text": TextEncoder, "image": ImageEncoder}


def load_encoder(modality: str, source: FeatureSource, device: str = "cpu") -> Encoder[Any]:
    """The encoder that made a bundle's vectors, and no other."""
    if source.encoder is None:
        raise InputError(
            f"the model was trained on precomputed {modality} features, so it needs features, not raw {modality}"
        )
    encoder = ENCODERS[modality](source.encoder, source.revision, device)
    if encoder.source != source:
        raise InputError(
            f"the {modality} encoder is now {encoder.source.fingerprint}; the model needs {source.fingerprint}"
        )
    return encoder


def _pooling_of(folder: Path) -> str:
    """A sentence-transformers model says how it pools; any other gets the mean of its tokens."""
    modes = ["mean"]
    for module in read_settings(folder / "modules.json", []):
        kind = module["type"].rsplit(".", 1)[-1]
        if kind == "Pooling":
            settings = read_settings(folder / module["path"] / "config.json", {})
            flags = [key.split("_")[2] for key, on in settings.items() if key.startswith("pooling_mode_") and on]
            modes = flags or np.atleast_1d(settings.get("pooling_mode", "mean")).tolist()
        elif kind not in ("Transformer", "Normalize"):
            raise InputError(f"its {kind} module is not supported; encode with it yourself and pass --features")
    if len(modes) != 1 or modes[0] not in POOLINGS:
        raise InputError(f"its pooling ({', '.join(modes)}) is not one of {', '.join(POOLINGS)}")
    return modes[0]


def _middle(picture: Image.Image, longest_ratio: int = 4) -> Image.Image:
    """Cut a long strip down first: scaling its shorter side up could take gigabytes."""
    limit = min(picture.size) * longest_ratio
    left, top = max(0, picture.width - limit) // 2, max(0, picture.height - limit) // 2
    return picture.crop((left, top, picture.width - left, picture.height - top))
