"""One HTTP process. It never imports torch."""

import asyncio
import gc
import sys
from functools import partial
from typing import Any

import uvicorn
import uvloop

from model.errors import InputError
from service.access import Access
from service.app import ROUTES, create_app
from service.batcher import Batcher
from service.children import Assignment, Parent
from service.context import Service
from service.encoding.client import Encoders
from service.event_writer import EventWriter
from service.follower import Follower
from service.front import Front
from service.journal import Journal
from service.live import Live
from service.metrics import Metrics
from service.protocol import Parser, Protocol
from service.server import BACKLOG, SHUTDOWN_SECONDS

# Longer than a proxy keeps an idle connection, so that it never sends a request down one that we are closing.
KEEP_ALIVE_SECONDS = 75


def assemble(assignment: Assignment) -> Service:
    settings, live, encoders = assignment.settings, Live(), Encoders(assignment.folder)
    metrics = Metrics(assignment.folder / "metrics", ROUTES, assignment.worker, settings.workers)
    return Service(
        settings,
        assignment.started_at,
        Access(settings),
        Journal(metrics, settings.access_log),
        live,
        Follower(settings, live, encoders),
        Batcher(live),
        EventWriter(live),
        encoders,
    )


def http_server(service: Service) -> uvicorn.Server:
    protocol: Any = partial(Protocol, service, Parser(service.settings))
    config = uvicorn.Config(
        Front(create_app(service.settings), service),
        http=protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


async def work(parent: Parent) -> None:
    service = assemble(parent.assignment)
    server, follower = http_server(service), service.follower
    parent.on_close(partial(setattr, server, "should_exit", True))
    try:
        await follower.start()
    except InputError as error:
        parent.report(str(error))
        return
    # Collections then skip the libraries' objects, which would cost tens of milliseconds each time.
    gc.freeze()
    # A thread that loads a version or writes gives the loop its turn back sooner.
    sys.setswitchinterval(0.001)

    async def report_ready() -> None:
        await follower.warmed.wait()
        parent.report()

    chores = [asyncio.create_task(chore) for chore in (follower.follow(), follower.keep_warm(), report_ready())]
    await server.serve([parent.listener])
    for chore in chores:
        chore.cancel()


if __name__ == "__main__":
    uvloop.run(work(Parent()))
