"""The options of `idfree serve`. Each is also the environment variable IDFREE_<NAME>."""

import ipaddress
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def split_commas(value: object) -> object:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


Names = Annotated[frozenset[str], NoDecode, BeforeValidator(split_commas)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="IDFREE_", env_ignore_empty=True)

    models: Path = Field(description="the folder that `idfree train` wrote to")
    store: str | None = Field(
        None,
        repr=False,
        description="sqlite:///PATH or redis://HOST (default: the last used, or a file among the models)",
    )
    host: str = Field("127.0.0.1", description="the address to listen on; beyond loopback it needs a key")
    port: int = Field(8000, ge=0, le=65535, description="the port to listen on; 0 picks a free one")
    workers: int = Field(1, ge=1, le=256, description="HTTP processes; one for each core to spare")
    version: str | None = Field(None, description="serve this version instead of following the active one")
    api_key: str | None = Field(None, min_length=1, repr=False, description="the key for everything")
    read_key: str | None = Field(None, min_length=1, repr=False, description="a key for item lists only")
    public_attributes: Names = Field(
        frozenset(), description="attributes that the read key may see and filter by, separated by commas"
    )
    cors_origins: Names = Field(
        frozenset(), description="origins of the pages that may call with a key, separated by commas"
    )
    device: str = Field("cpu", description="where the encoders run: cpu or cuda")
    access_log: bool = Field(False, description="log every request, not only item writes, deletions and refusals")

    @model_validator(mode="after")
    def refuse_open_doors(self) -> Self:
        if self.api_key is None:
            if not is_loopback(self.host):
                raise ValueError(f"listening on {self.host!r} needs a key: set IDFREE_API_KEY")
            if self.read_key or self.cors_origins:
                raise ValueError("a read key or CORS origins need a key for everything else: set IDFREE_API_KEY")
        elif self.read_key == self.api_key:
            raise ValueError("IDFREE_READ_KEY must differ from IDFREE_API_KEY")
        return self
