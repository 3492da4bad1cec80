"""The parent process: it binds the port, keeps the workers and the encoder process alive, and stops them in order."""

import logging
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from model.errors import InputError
from service import logs
from service.children import Assignment, Child
from service.encoding.messages import SOCKET_NAME
from service.settings import Settings
from service.store import resolve_store

SHUTDOWN_SECONDS = 20
BACKLOG = 2048
RESTART_PAUSE = 0.2
# A worker is one core's worth: threads of BLAS or FAISS would only fight the other workers.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
QUIET = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}


def serve(settings: Settings, on_ready: Callable[[str], None] | None = None) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the URL once every worker answers and the encoders are warm."""
    if not settings.models.is_dir():
        raise InputError(f"{settings.models} is not a folder of models: run `idfree train` first")
    settings = settings.model_copy(update={"store": resolve_store(settings.models, settings.store)})
    logs.configure()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="idfree-")))
        listener = stack.enter_context(listen(settings.host, settings.port))
        encodings = stack.enter_context(socket.create_server(str(folder / SOCKET_NAME), family=socket.AF_UNIX))
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logs.log("starting", url=url, workers=settings.workers)
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        supervisor = Supervisor(Assignment(settings, folder, time.time(), listener.fileno()), encodings)
        try:
            supervisor.run(lambda: on_ready and on_ready(url))
        except KeyboardInterrupt:
            logs.log("stopping")
        finally:
            listener.close()
            supervisor.stop()


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None


class Supervisor:
    def __init__(self, assignment: Assignment, encodings: socket.socket) -> None:
        self.assignment, self.encodings = assignment, encodings
        self.workers: dict[Any, Child] = {}
        self.encoder: Child | None = None

    def run(self, on_ready: Callable[[], object]) -> None:
        starting = set(range(self.assignment.settings.workers))
        for number in starting:
            self.start_worker(number)
        while True:
            # The encoder process starts when first called on, so a model on precomputed features never has one.
            for source in wait([*self.workers, self.encoder.line if self.encoder else self.encodings]):
                if source not in self.workers:
                    self.turn_encoder_over()
                    continue
                worker = self.workers[source]
                number = worker.assignment.worker
                try:
                    failure = worker.line.recv()
                except (EOFError, ConnectionError):
                    status = self.bury(self.workers.pop(source), "worker")
                    if number in starting and status > 0:
                        raise ChildProcessError("a worker failed to start") from None
                    self.start_worker(number)
                    continue
                if failure and number in starting:
                    raise InputError(failure)
                if failure:
                    logs.log("a new worker cannot start", logging.ERROR, cause=failure)
                elif number in starting:
                    starting.remove(number)
                    if not starting:
                        on_ready()

    def start_worker(self, number: int) -> None:
        worker = Child("service.worker", self.assignment._replace(worker=number), os.environ | ONE_THREAD)
        self.workers[worker.line] = worker

    def turn_encoder_over(self) -> None:
        if self.encoder:
            self.bury(self.encoder, "encoder process")
            self.encoder = None
        else:
            assignment = self.assignment._replace(listener=self.encodings.fileno())
            self.encoder = Child("service.encoding.process", assignment, QUIET | os.environ)

    def bury(self, child: Child, name: str) -> int:
        status = child.stop(patience=1)
        logs.log(f"replacing a dead {name}", logging.WARNING, child=child.process.pid, status=status)
        time.sleep(RESTART_PAUSE)
        return status

    def stop(self) -> None:
        """Workers finish their requests, which may still need the encoders."""
        for worker in self.workers.values():
            worker.line.close()
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        for worker in self.workers.values():
            worker.stop(deadline - time.monotonic())
        if self.encoder:
            self.encoder.stop(patience=0)
