"""A service with two workers on a store of its own, and the means to run commands beside it."""

import multiprocessing
import os
import random
import resource
import shutil
import sys
from contextlib import ExitStack, contextmanager

from idfree.cli import main
from model.versions import active_version, open_version
from tests.faults.ledger import Ledger
from tests.redis_server import RedisServer
from tests.running_service import RunningService, eventually

PATIENCE = 120
QUICK = ("--force", "--set", "max_epochs=1", "--set", "ranker=network")

# Commands fork from a process that has imported torch once.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["idfree.retrain", "torch._dynamo"])


def _command(words, log, largest_file):
    with log.open("a", buffering=1) as sys.stderr:
        sys.stdout = sys.stderr
        if largest_file:
            sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115 - until the process ends
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        os._exit(main(words))


class Rig:
    def __init__(self, models, store, redis, service, seed):
        self.models, self.store, self.redis, self.service = models, store, redis, service
        self.folder = models.parent
        self.chance = random.Random(seed)
        self.ledger = Ledger(open_version(models).manifest.sources, seed)

    def start(self, *words, largest_file=None):
        words = [*map(str, words), "--models", str(self.models), "--store", self.store]
        process = _processes.Process(target=_command, args=(words, self.folder / "commands.log", largest_file))
        process.start()
        return process

    def run(self, *words):
        process = self.start(*words)
        process.join()
        assert process.exitcode == 0, (self.folder / "commands.log").read_text()[-2000:]

    def load(self, pause=0.02):
        return self.ledger.load(self.service.connect, pause)

    def audit(self, everything=False):
        """Wait for every worker to recover, unaided, and to serve the active version."""
        eventually(lambda: len(self.service.worker_pids()) == self.service.workers, PATIENCE)
        with self.service.each_worker() as clients:
            for client in clients:
                self.await_ready(client)
            self.ledger.audit(clients, everything)

    def await_ready(self, client):
        eventually(lambda: client.get("/readyz").json().get("model") == active_version(self.models), PATIENCE)


@contextmanager
def running_rig(back_end, trained, folder, seed=0):
    models = shutil.copytree(trained, folder / "models")
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(folder / "redis")) if back_end == "redis" else None
        store = redis.url if redis else f"sqlite:///{folder / 'live.sqlite'}"
        yield Rig(models, store, redis, stack.enter_context(RunningService(models, store, workers=2)), seed)
