"""Health, metrics and the model."""

import asyncio
import time
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric

from model.versions import active_version, list_versions
from service.answers import Json
from service.context import Operator, Service
from service.errors import Refusal

router = APIRouter(tags=["operations"])
SUMMARY = {"version", "created_at", "users", "items", "interactions", "validation"}


@router.get("/healthz", response_model=dict[str, str])
async def alive() -> Json:
    return Json({"status": "alive"})


@router.get("/readyz", response_model=dict[str, str])
async def ready(request: Request) -> Json:
    """503, with the reason, unless a model is loaded and the store answers. The encoders do not stop item lists."""
    service: Service = request.state.service
    version = service.live.level().state.bundle.manifest.version
    if not service.follower.warmed.is_set():
        raise Refusal(503, "the encoders are loading")
    encoders = {"encoders": "failing"} if service.follower.encoder_trouble else {}
    return Json({"status": "ready", "model": version, **encoders})


@router.get("/model", response_model=dict[str, Any])
async def model(caller: Operator) -> Json:
    """The manifest of the version being served, the other versions, and why the active one was refused, if it was."""
    settings, live, follower = caller.service.settings, caller.service.live, caller.service.follower
    versions = await asyncio.to_thread(list_versions, settings.models)
    manifest = live.current().bundle.manifest
    wanted = settings.version or active_version(settings.models)
    refused = [{"version": name, "reason": why.reason} for name, why in follower.refused.items() if name == wanted]
    answer = manifest.model_dump(mode="json", exclude={"files"}) | {
        "versions": [
            other.model_dump(mode="json", include=SUMMARY) | {"serving": other.version == manifest.version}
            for other in versions
        ],
        "refused": next(iter(refused), None),
        "encoder_trouble": follower.encoder_trouble,
    }
    return Json(live.marked(answer))


@router.get("/stats", response_model=dict[str, Any])
async def stats(caller: Operator) -> Json:
    """Request counts and latency since the service started, over all workers."""
    service = caller.service
    routes = service.journal.metrics.summary()
    return Json(
        {
            "uptime_seconds": time.time() - service.started_at,
            "workers": service.settings.workers,
            "requests": sum(route["requests"] for route in routes.values()),
            "routes": routes,
        }
    )


class Collector:
    """Counts are those of all workers; gauges are the answering worker's."""

    def __init__(self, service: Service) -> None:
        self.service = service

    def collect(self) -> list[Metric]:
        live, follower = self.service.live, self.service.follower
        families = [
            *self.service.journal.metrics.families(),
            GaugeMetricFamily("idfree_degraded", "1 while the store is not usable.", bool(live.trouble)),
            GaugeMetricFamily("idfree_encoders_failing", "1 while they are.", bool(follower.encoder_trouble)),
            GaugeMetricFamily("idfree_refused_versions", "Activated versions that do not load.", len(follower.refused)),
        ]
        if live.loaded:
            manifest = live.loaded.state.bundle.manifest
            families += [
                InfoMetricFamily("idfree_model", "The version being served.", {"version": manifest.version}),
                GaugeMetricFamily("idfree_model_created_seconds", "When it was trained.", manifest.created_at),
            ]
        return families


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(caller: Operator) -> Response:
    """For Prometheus."""
    return Response(generate_latest(Collector(caller.service)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
