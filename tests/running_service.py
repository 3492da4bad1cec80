"""`idfree serve` as a real process on a free loopback port."""

import json
import os
import resource
import selectors
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

START_SECONDS = 300


def eventually(check, seconds=30):
    """Wait for `check` to return something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.03)
    return result


class RunningService:
    """Has `.url`, `.pid` and `.client`, which sends any IDFREE_API_KEY in `env`. A restart keeps the port."""

    def __init__(self, models, store=None, workers=1, env=None, arguments=(), prefix=(), memory_cap=None):
        self.command = [*prefix, sys.executable, "-m", "idfree", "serve", "--models", str(models), *arguments]
        self.command += ["--workers", str(workers), *(["--store", store] if store else [])]
        self.workers, self.memory_cap, self.port = workers, memory_cap, 0
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("IDFREE_")} | (env or {})
        self.process = None
        # Also the service's temporary folder, which a killed service cannot remove.
        self.folder = tempfile.TemporaryDirectory()
        self.log_path = Path(self.folder.name, "log")

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "--port", str(self.port)],
                stdout=subprocess.PIPE,
                stderr=log,
                env=self.env | {"TMPDIR": self.folder.name},
                text=True,
            )
        self.pid = self.process.pid
        with selectors.DefaultSelector() as selector:
            selector.register(self.process.stdout, selectors.EVENT_READ)
            line = self.process.stdout.readline() if selector.select(START_SECONDS) else ""
        if not line.startswith("Serving on "):
            raise RuntimeError(f"the service did not start (status {self.stop()}):\n{self.log}")
        self.url = line.split()[-1]
        self.port = httpx.URL(self.url).port
        self.client = self.connect()
        for worker in self.worker_pids() if self.memory_cap else ():
            resource.prlimit(worker, resource.RLIMIT_DATA, (self.memory_cap, self.memory_cap))
        return self

    def stop(self):
        """Stop gracefully; returns the exit status."""
        if hasattr(self, "client"):
            self.client.close()
        self.process.terminate()
        self.process.stdout.close()
        return self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def connect(self):
        key = self.env.get("IDFREE_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        limits = httpx.Limits(keepalive_expiry=60)
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False, limits=limits
        )

    @contextmanager
    def each_worker(self):
        """A client for each worker: a connection stays with the worker that took it, which request ids name."""
        with ExitStack() as stack:
            clients = {}

            def reached_all():
                client = self.connect()
                name = client.get("/healthz").headers["x-request-id"].split("-")[0]
                stack.callback(client.close)
                if clients.setdefault(name, client) is not client:
                    client.close()
                return len(clients) == self.workers

            eventually(reached_all)
            yield list(clients.values())

    @property
    def log(self):
        return self.log_path.read_text()

    def log_records(self):
        return [json.loads(line) for line in self.log.splitlines()]

    def worker_pids(self):
        return self._children("service.worker")

    def encoder_pids(self):
        return self._children("service.encoding.process")

    def _children(self, module):
        found = []
        for child in psutil.Process(self.pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child.pid] * (module in child.cmdline())
        return found
