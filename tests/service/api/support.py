"""Short ways to talk to a running service."""

import json
import socket
from contextlib import contextmanager
from http.client import parse_headers
from itertools import count
from urllib.parse import quote

import numpy as np

from tests.shop import theme_features

API_KEY, READ_KEY = "the-full-key", "the-read-key"
_numbers = count()


def unique(stem):
    """Servers are shared, so each test writes under names of its own."""
    return f"{stem}-{next(_numbers)}-x"


def at(route, identifier):
    return f"/{route}/{quote(identifier, safe='')}"


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"]


def ids(response):
    return [item["id"] for item in ok(response)["items"]]


def features(theme, seed=0):
    return {name: vector.tolist() for name, vector in theme_features(theme, np.random.default_rng(seed)).items()}


def post_events(client, user, items, **fields):
    return ok(client.post("/events", json=[{"user_id": user, "item_id": item, **fields} for item in items]))


@contextmanager
def wire(service):
    """A bare connection's two ends, for what an HTTP client would not send."""
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        yield connection.sendall, connection.makefile("rb")


def read_answer(incoming):
    status = int(incoming.readline().split()[1])
    return status, json.loads(incoming.read(int(parse_headers(incoming)["content-length"])))


def head(target, *headers, method="GET"):
    lines = [f"{method} {target} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {API_KEY}", *headers]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()
