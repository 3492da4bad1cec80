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
from service.store import Store, StoreUnavailable, emptied_message, open_store, remember_store, remembered_epoch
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
        await self.step()
        if self.live.loaded is None and self.refused:
            raise InputError("; ".join(refused.reason for refused in self.refused.values()))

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
                if not await asyncio.to_thread(self.store_is_ours):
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

    def store_is_ours(self) -> bool:
        self.store = self.store or open_store(self.url)
        known = remembered_epoch(self.settings.models, self.url)
        if known is None and self.live.loaded:
            known = self.live.loaded.position.epoch
        return self.store.head().epoch == known or known is None

    async def choose_version(self) -> None:
        """Serve the active version or, if that is refused, the last one before it that loads. All workers agree."""
        wanted = [self.settings.version] if self.settings.version else activations(self.settings.models)
        if not wanted:
            open_version(self.settings.models)  # Raises, with the advice.
        self.refused = {version: refused for version, refused in self.refused.items() if version in wanted}
        serving = self.live.loaded.state.bundle.manifest.version if self.live.loaded else None
        for version in wanted:
            if version == serving and not self.live.stale:
                return
            if version in self.refused and time.monotonic() < self.refused[version].at + RETRY_SECONDS:
                continue
            try:
                loaded = await asyncio.to_thread(self.load, version)
            except StoreUnavailable:
                raise
            except Exception as error:
                self.refuse(version, error)
                continue
            if loaded:
                self.refused.pop(version, None)
                self.live.adopt(loaded)
                log("serving", version=version)
                gc.collect()
            return

    def load(self, version: str) -> Loaded | None:
        assert self.store
        if not self.store_is_ours():
            return None
        bundle = open_version(self.settings.models, version)
        warm_up(bundle)
        state, position = load_state(bundle, self.store)
        if not self.store_is_ours() or self.store.head().epoch != position.epoch:
            return None
        remember_store(self.settings.models, self.url, position.epoch)
        return Loaded(self.store, state, position)

    def refuse(self, version: str, error: Exception) -> None:
        expected = isinstance(error, InputError | OSError)
        reason = str(error) if expected else f"bundle {version} cannot be loaded: {type(error).__name__}"
        if version not in self.refused or self.refused[version].reason != reason:
            log("refused a version", logging.ERROR, None if expected else error, version=version, reason=reason)
        self.refused[version] = Refused(reason, time.monotonic())
