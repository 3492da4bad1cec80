"""In the background: follow the active version, win the store back, and keep the encoders loaded."""

import asyncio
import gc
import logging
import time
from typing import NamedTuple

from model.errors import InputError
from model.versions import activations, open_version
from service.encoding.client import Encoders
from service.live import UNREACHABLE, Live, Loaded
from service.logs import log
from service.settings import Settings
from service.store import (
    Store,
    StoreReplaced,
    StoreUnavailable,
    emptied_message,
    open_store,
    remember_store,
    remembered_epoch,
)
from service.store.replay import load_state
from service.warming import warm_up

POLL_SECONDS = 0.2
ENCODER_POLL_SECONDS = 1.0
RETRY_SECONDS = 10.0


class Refused(NamedTuple):
    reason: str
    at: float


class Follower:
    def __init__(self, settings: Settings, live: Live, encoders: Encoders) -> None:
        self.settings, self.live, self.encoders = settings, live, encoders
        self.url = str(settings.store)
        self.store: Store | None = None
        self.refused: dict[str, Refused] = {}
        self.encoder_trouble: str | None = None
        self.warmed = asyncio.Event()

    async def start(self) -> None:
        """A store that is down may come back, but wrong options or no usable version end the service."""
        self.wanted()
        await self.step()
        if self.live.loaded is None and self.refused:
            raise InputError(self.live.trouble)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self.step()
            except InputError as error:
                if self.live.trouble:
                    self.live.report(str(error))
            except Exception as error:
                log("following failed", logging.ERROR, error)

    async def keep_warm(self) -> None:
        while True:
            if self.live.loaded:
                trouble = await self.encoders.warm(self.live.loaded.state.bundle.manifest.sources)
                if trouble and trouble != self.encoder_trouble:
                    log("the encoders are not available", logging.ERROR, cause=trouble)
                self.encoder_trouble = trouble
            self.warmed.set()
            await asyncio.sleep(RETRY_SECONDS if self.encoder_trouble else ENCODER_POLL_SECONDS)

    async def step(self) -> None:
        live = self.live
        try:
            if live.trouble:
                if not await asyncio.to_thread(self.probe):
                    live.report(emptied_message(self.url))
                    return
                if not live.stale:
                    live.report(None)
            if live.loaded:
                live.current()  # An idle worker keeps up too, so that it knows all it can should the store fail.
            if not live.trouble or live.stale:
                await self.choose_version()
        except StoreUnavailable as error:
            live.report(UNREACHABLE, error)
        except StoreReplaced:
            pass  # It happened during a load; the next step sees to it.

    def probe(self) -> bool:
        self.store = self.store or open_store(self.url)
        return self.is_ours(self.store.head().epoch)

    def is_ours(self, epoch: str) -> bool:
        """False for a store that was emptied, until it is restored or accepted."""
        known = remembered_epoch(self.settings.models, self.url)
        if known is None and self.live.loaded:
            known = self.live.loaded.position.epoch
        return known in (None, epoch)

    def wanted(self) -> list[str]:
        """The version to serve, then those to fall back on."""
        models, named = self.settings.models, self.settings.version
        # With none active, `open_version` raises the advice.
        return [named] if named else activations(models) or [open_version(models).manifest.version]

    async def choose_version(self) -> None:
        """Serve the first wanted version that loads, so that all workers agree however late they started."""
        wanted = self.wanted()
        self.refused = {version: refused for version, refused in self.refused.items() if version in wanted}
        serving = self.live.loaded.state.bundle.manifest.version if self.live.loaded else None
        for version in wanted:
            if version == serving and not self.live.stale:
                return
            if version in self.refused and time.monotonic() < self.refused[version].at + RETRY_SECONDS:
                continue
            try:
                loaded = await asyncio.to_thread(self.load, version)
                if version not in self.wanted():  # It was rolled back while it loaded.
                    return
                self.live.adopt(loaded)
            except (StoreUnavailable, StoreReplaced):
                raise
            except Exception as error:
                self.refuse(version, error)
                continue
            self.refused.pop(version, None)
            log("serving", version=version)
            gc.collect()
            return
        if self.live.stale:
            self.live.report("; ".join(self.refused[version].reason for version in wanted))

    def load(self, version: str) -> Loaded:
        assert self.store
        bundle = open_version(self.settings.models, version)
        warm_up(bundle)
        state, position = load_state(bundle, self.store)
        if not self.is_ours(position.epoch):
            raise StoreReplaced
        remember_store(self.settings.models, self.url, position.epoch)
        return Loaded(self.store, state, position)

    def refuse(self, version: str, error: Exception) -> None:
        expected = isinstance(error, InputError | OSError)
        reason = str(error) if expected else f"bundle {version} cannot be loaded: {type(error).__name__}"
        if version not in self.refused or self.refused[version].reason != reason:
            log("refused a version", logging.ERROR, None if expected else error, version=version, reason=reason)
        self.refused[version] = Refused(reason, time.monotonic())
