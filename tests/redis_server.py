"""A real Redis on a free loopback port, as durable as docker-compose.yml makes it."""

import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
import redis

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction", "--save", "")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RedisServer:
    def __init__(self, folder, *options, password=None):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.folder = Path(folder)
        self.port = free_port()
        self.options = [*DURABLE, *options, *(("--requirepass", password) if password else ())]
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    def command(self, *words):
        with redis.Redis.from_url(self.url, retry=None) as client:
            return client.execute_command(*words)

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder, "--logfile", "redis.log"]
        self.process = subprocess.Popen(["redis-server", *place, *self.options])
        deadline = time.monotonic() + 30
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(redis.ConnectionError):
                self.command("DBSIZE")
                return self
            time.sleep(0.02)
        self.kill()
        raise RuntimeError(f"Redis did not start:\n{(self.folder / 'redis.log').read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
