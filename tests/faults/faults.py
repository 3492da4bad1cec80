"""The faults. Each strikes while the load runs, and checks what must hold while it lasts."""

import os
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager

import psutil

from model.versions import POINTER, activations, list_versions, open_version, publish
from tests.faults.rig import PATIENCE, QUICK
from tests.running_service import eventually

UNLIMITED = (resource.RLIM_INFINITY,) * 2
# Seconds between requests during a long fault, which would otherwise leave much to audit.
GENTLE = 0.15


@contextmanager
def under_load(rig, pause=0.02):
    with rig.load(pause):
        time.sleep(rig.chance.uniform(0.1, 0.3))
        yield
        time.sleep(0.1)


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def kill(*pids):
    processes = [psutil.Process(pid) for pid in pids]
    for process in processes:
        process.kill()
    return processes


def expect_refused_writes(rig, degraded=True):
    with rig.service.connect() as client:
        event = {"user_id": "probe", "item_id": "item-0"}
        eventually(lambda: client.post("/events", json=event).status_code == 503)
        answer = client.get("/recommend/user-0").raise_for_status().json()
        assert len(answer["items"]) == 10
        if degraded:
            assert answer["degraded"]
            assert client.get("/readyz").status_code == 503


def kill_worker(rig):
    with under_load(rig):
        psutil.wait_procs(kill(rig.chance.choice(rig.service.worker_pids())))


def kill_encoder(rig):
    with under_load(rig):
        psutil.wait_procs(kill(*eventually(rig.service.encoder_pids, PATIENCE)))
    with rig.service.connect() as client:
        eventually(lambda: client.get("/search", params={"q": "an item"}).status_code == 200, PATIENCE)


def kill_service(rig):
    service = rig.service
    with under_load(rig):
        kill(service.pid, *service.worker_pids(), *service.encoder_pids())
    service.stop()
    service.start()


def pause_worker(rig):
    """Meanwhile the other worker replaces and erases entries of the log that the paused one has yet to read."""
    with under_load(rig), stopped(rig.chance.choice(rig.service.worker_pids())), rig.load():
        time.sleep(1)


def kill_redis(rig):
    with under_load(rig):
        rig.redis.kill()
        expect_refused_writes(rig)
        rig.redis.start()


def hang_store(rig):
    with under_load(rig):
        if rig.redis:
            with stopped(rig.redis.pid):
                expect_refused_writes(rig)
        else:
            with closing(sqlite3.connect(rig.folder / "live.sqlite", timeout=PATIENCE)) as hog:
                hog.execute("BEGIN IMMEDIATE")
                expect_refused_writes(rig, degraded=False)


def fill_stores_disk(rig):
    """The limit falls inside a file, so that a write is torn."""
    with under_load(rig):
        if rig.redis:
            size = max(path.stat().st_size for path in rig.redis.folder.glob("appendonlydir/*.incr.aof"))
            resource.prlimit(rig.redis.pid, resource.RLIMIT_CORE, (0, 0))
            resource.prlimit(rig.redis.pid, resource.RLIMIT_FSIZE, (size + rig.chance.randrange(2000),) * 2)
            # Redis exits when it cannot write, and compose starts it again.
            rig.redis.process.wait(PATIENCE)
            expect_refused_writes(rig)
            rig.redis.start()
        else:
            workers, limit = rig.service.worker_pids(), rig.chance.randrange(1000, 12_000)
            for worker in workers:
                resource.prlimit(worker, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            expect_refused_writes(rig, degraded=False)
            time.sleep(0.2)
            for worker in workers:
                resource.prlimit(worker, resource.RLIMIT_FSIZE, UNLIMITED)


def empty_store(rig):
    """Nothing is written between the backup and the loss, so the ledger still stands."""
    backup = rig.folder / "backup"
    backup.unlink(missing_ok=True)
    rig.run("store", "backup", backup)
    if rig.redis:
        rig.redis.command("FLUSHALL")
    for path in sorted(rig.folder.glob("live.sqlite*")):
        path.unlink(missing_ok=True)
    with under_load(rig, GENTLE), rig.service.connect() as client:
        eventually(lambda: "store restore" in client.get("/readyz").text)
        expect_refused_writes(rig)
        rig.run("store", "restore", backup)


def kill_trainer(rig):
    """At a random moment, or while it writes the bundle."""
    leftovers = set(rig.models.glob(".unfinished-*"))
    deadline = time.monotonic() + rig.chance.choice([rig.chance.uniform(0, 2), PATIENCE])
    with under_load(rig, GENTLE):
        trainer = rig.start("retrain", *QUICK)
        while trainer.is_alive() and time.monotonic() < deadline and set(rig.models.glob(".unfinished-*")) <= leftovers:
            time.sleep(0.005)
        trainer.kill()
        trainer.join()
    for manifest in list_versions(rig.models):
        open_version(rig.models, manifest.version)


def two_trainers(rig):
    before = len(list_versions(rig.models))
    with under_load(rig, GENTLE):
        trainers = [rig.start("retrain", *QUICK) for _ in range(2)]
        for trainer in trainers:
            trainer.join()
    statuses = sorted(trainer.exitcode for trainer in trainers)
    assert statuses in ([0, 2], [0, 0])
    assert len(list_versions(rig.models)) == before + statuses.count(0)
    if rig.chance.random() < 0.5:
        rig.audit()
        with under_load(rig, GENTLE):
            rig.run("models", "rollback")
    rig.run("models", "prune", "--keep", 3)


def fill_trainers_disk(rig):
    before = activations(rig.models)
    with under_load(rig, GENTLE):
        trainer = rig.start("retrain", *QUICK, largest_file=40_000)
        trainer.join()
    assert (trainer.exitcode, activations(rig.models)) == (1, before)
    assert not list(rig.models.glob(".unfinished-*"))


def damage_bundle(rig):
    """A version is damaged after `activate` has checked it, and before the workers load it."""
    before = activations(rig.models)
    version = publish(open_version(rig.models), rig.models, activate=False)
    path = rig.chance.choice([rig.models / version / name for name in open_version(rig.models).manifest.files])
    whole = path.read_bytes()
    path.write_bytes(rig.chance.choice([whole[: len(whole) // 2], whole[:-1] + bytes([whole[-1] ^ 1])]))
    with under_load(rig, GENTLE), rig.service.connect() as client:
        (draft := rig.models / "draft").write_text("\n".join([version, *before]))
        draft.replace(rig.models / POINTER)
        refused = eventually(lambda: client.get("/model").json()["refused"])
        assert path.name in refused["reason"]
        assert client.get("/recommend/user-0").json()["model"] == before[0]
        rig.run("models", "rollback")
    shutil.rmtree(path.parent)


TRAINING_FAULTS = [kill_trainer, two_trainers, fill_trainers_disk, damage_bundle]


def serving_faults(back_end):
    faults = [kill_worker, kill_service, pause_worker, hang_store, fill_stores_disk, empty_store]
    return faults + [kill_redis] * (back_end == "redis")
