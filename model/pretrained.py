"""Find a pretrained model's files, and load them frozen, in the fastest precision that the device has."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from transformers import AutoModel
from transformers.utils import logging

# Settings, vocabularies and safetensors: never code, and never pickled weights.
WANTED = ["*.json", "*.txt", "*.model", "model*.safetensors"]
UNWANTED = ["onnx/*", "openvino/*"]


def locate(name: str, revision: str | None) -> tuple[Path, str, str]:
    """The model's folder, the name that finds it again, and the revision that identifies its contents."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder, str(folder.resolve()), _digest(folder)
    if name.startswith(("/", ".", "~")):
        raise FileNotFoundError("there is no such folder")
    options: dict[str, Any] = {"revision": revision, "allow_patterns": WANTED, "ignore_patterns": UNWANTED}
    with suppress(LocalEntryNotFoundError):
        folder = Path(snapshot_download(name, local_files_only=True, **options))
        if any(folder.glob("*.safetensors")):  # The weights are what an interrupted download lacks.
            return folder, name, folder.name
    folder = Path(snapshot_download(name, **options))
    return folder, name, folder.name


def read_settings(path: Path, default: Any) -> Any:
    return orjson.loads(path.read_bytes()) if path.exists() else default


def fastest_precision(device: torch.device) -> torch.dtype:
    """Not int8, whose vectors stray too far from the model's own to be mixed with another machine's."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.bfloat16 if native else torch.float32


def load_network(folder: Path, device: torch.device, precision: torch.dtype) -> Any:
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    network = AutoModel.from_pretrained(folder, dtype=precision, use_safetensors=True, trust_remote_code=False)
    return network.requires_grad_(False).to(device)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted({path for pattern in WANTED for path in folder.rglob(pattern)}):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]
