"""Every training setting under one flat set of names. Each component declares its own."""

import difflib
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from model.errors import InputError
from model.events import EventRules
from training.features import EncoderConfig
from training.network.config import PAPER, NetworkConfig
from training.ranker.config import RankerConfig

RECIPES: dict[str, dict[str, Any]] = {"default": {}, "paper": PAPER | {"ranker": "network"}}


class Config(NetworkConfig, RankerConfig, EventRules, EncoderConfig, extra="forbid", allow_inf_nan=False):
    pass


def load_config(
    recipe: str = "default",
    toml_path: Path | None = None,
    settings: Sequence[str] = (),
    seed: int | None = None,
    device: str | None = None,
) -> Config:
    """Later arguments win: the recipe, the file, each KEY=VALUE, then the seed and device."""
    values = RECIPES[recipe] | (_read_toml(toml_path) if toml_path else {})
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        name, dotted, entry = key.strip().partition(".")
        values[name] = {**values.get(name, {}), entry: _value(text)} if dotted else _value(text)
    values |= {name: value for name, value in (("seed", seed), ("device", device)) if value is not None}
    for name in values.keys() - Config.model_fields.keys():
        close = difflib.get_close_matches(name, Config.model_fields, 1)
        raise InputError(f"there is no setting {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise InputError("wrong setting " + "; ".join(causes)) from error


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _value(text: str) -> Any:
    """A TOML value, or else the text itself, so that words need no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
