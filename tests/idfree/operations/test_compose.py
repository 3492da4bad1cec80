"""docker-compose.yml's topology as processes on loopback: its own commands and environment, and its nginx.conf."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from model.versions import active_version
from tests.redis_server import DURABLE, RedisServer, free_port
from tests.running_service import eventually

ROOT = Path(__file__).parents[3]
VARIABLES = {"IDFREE_API_KEY": "operator-key", "RETRAIN_EVERY": "1s"}
USER = "private/a%2Fb//é"
USER_PATH = "/users/private%2Fa%252Fb//%C3%A9"


def services():
    text = (ROOT / "docker-compose.yml").read_text()
    filled = re.sub(r"\$\{(\w+):[-?]([^}]*)\}", lambda match: VARIABLES.get(match[1], match[2]), text)
    return yaml.safe_load(filled)["services"]


def localised(text, places):
    return re.sub("|".join(map(re.escape, places)), lambda match: str(places[match[0]]), text)


@contextmanager
def running(command, log, environment=None):
    with log.open("a") as file, subprocess.Popen(command, env=environment, stdout=file, stderr=file) as process:
        try:
            yield process
        finally:
            process.terminate()


def container(name, places, log):
    service = services()[name]
    program, *words = (localised(word, places) for word in service["command"])
    environment = os.environ | {
        key: localised(str(value or ""), places) for key, value in service["environment"].items()
    }
    return running([sys.executable, *(["-m", program] if program == "idfree" else []), *words], log, environment)


def nginx(folder, port, replica_ports):
    places = {
        "/tmp/": f"{folder}/",
        "listen 8080": f"listen 127.0.0.1:{port}",
        "resolver 127.0.0.11 valid=5s;": "",
        "server service:8000 resolve fail_timeout=2s;": "".join(
            f"server 127.0.0.1:{n} fail_timeout=2s;" for n in replica_ports
        ),
    }
    text = (ROOT / "docker" / "nginx.conf").read_text()
    assert all(place in text for place in places)
    (folder / "nginx.conf").write_text(localised(text, places))
    # As root, nginx's workers would become a user who cannot enter the test's folder.
    options = "daemon off;" + " user root;" * (os.geteuid() == 0)
    return running(["nginx", "-e", "stderr", "-c", folder / "nginx.conf", "-g", options], folder / "nginx.log")


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success


def test_redis_is_durable_and_only_nginx_is_published():
    assert services()["redis"]["command"] == ["redis-server", *DURABLE]
    assert [name for name, service in services().items() if "ports" in service] == ["nginx"]


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_the_whole_topology_trains_serves_retrains_and_outlives_a_replica(shop_dataset, tmp_path):
    (tmp_path / "data").mkdir()
    shop_dataset.interactions.select("user_id", "item_id").head(400).write_csv(tmp_path / "data" / "interactions.csv")
    log, front, ports = tmp_path / "idfree.log", free_port(), [free_port(), free_port()]
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(tmp_path / "redis"))
        places = {"/models": tmp_path / "models", "/data": tmp_path / "data", "/opt/idfree": ROOT / "docker"}
        places |= {"redis://redis:6379/0": redis.url, "0.0.0.0": "127.0.0.1"}
        for _ in range(2):
            with container("trainer", places, log) as trainer:
                assert trainer.wait() == 0, log.read_text()
        assert log.read_text().count("nothing to train") == 1
        first = active_version(tmp_path / "models")
        replicas = [stack.enter_context(container("service", places | {"8000": port}, log)) for port in ports]
        stack.enter_context(container("retrainer", places, log))
        for port in ports:
            eventually(lambda port=port: answers(f"http://127.0.0.1:{port}/readyz"), 300)
            assert subprocess.call([sys.executable, "-c", health_check().replace("8000", str(port))]) == 0
        stack.enter_context(nginx(tmp_path, front, ports))
        eventually(lambda: answers(f"http://127.0.0.1:{front}/healthz"))
        client = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{front}", trust_env=False, timeout=60))

        assert client.get("/recommend/user-0").status_code == 401
        client.headers["Authorization"] = f"Bearer {VARIABLES['IDFREE_API_KEY']}"
        client.post("/events", json={"user_id": USER, "item_id": "item-0"}).raise_for_status()
        reads = [client.get(USER_PATH) for _ in range(4)]
        assert {(read.json()["user"], read.json()["count"]) for read in reads} == {(USER, 1)}
        assert len({read.headers["x-request-id"].split("-")[0] for read in reads}) == 2
        client.get("/recommend/user-0", params={"exclude": [f"item-{n}" for n in range(1500)]}).raise_for_status()

        eventually(lambda: all(client.get("/trending").json()["model"] != first for _ in range(2)), 300)
        for replica, status in zip(replicas, (200, 503), strict=True):
            replica.terminate()
            replica.wait()
            assert {client.get(USER_PATH).status_code for _ in range(4)} == {status}
        assert "detail" in client.get(USER_PATH).json()
    assert '"status":"503"' in (tmp_path / "nginx.log").read_text()
    assert "private" not in (tmp_path / "nginx.log").read_text() + log.read_text()


def health_check():
    return services()["service"]["healthcheck"]["test"][-1]
