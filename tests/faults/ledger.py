"""Mixed load that remembers what the service promised, and the audit that holds every worker to it."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

WIDTH = 3
EVENTS_EACH = 2


def item_body(item_id, price, sources):
    """An item as POST /items takes it, for a model with encoders or without."""
    chance = random.Random(item_id)
    body = {"id": item_id, "title": f"Posted item {item_id}", "attributes": {"price": price}}
    vectors = {name: [chance.gauss(0, 1) for _ in range(s.dimensions)] for name, s in sources.items() if not s.encoder}
    return body | ({"features": vectors} if vectors else {})


@dataclass(eq=False)
class Batch:
    """Users or items that one request made. A state gives each one's count of events or price; None if absent."""

    kind: str
    ids: list[str]
    # One state, or two while the last write's fate is unknown.
    states: list[tuple]
    # What the last write would have changed, had it been applied whole.
    before: tuple = (None,) * WIDTH


class Ledger:
    def __init__(self, sources, seed):
        self.sources, self.chance = sources, random.Random(seed)
        self.numbers = itertools.count()
        self.batches, self.idle, self.touched = [], [], set()
        # Removed before the last audit, so that no worker may show them, however degraded.
        self.gone = {"items": [], "users": []}
        self.counts, self.violations = Counter(), []
        self.slowest_refusal = 0.0
        self.lock = threading.Lock()

    @contextmanager
    def load(self, connect, pause):
        stop = threading.Event()

        def repeat(step):
            with connect() as client:
                while not stop.wait(pause):
                    step(client)

        with ThreadPoolExecutor() as pool:
            running = [pool.submit(repeat, step) for step in (self.write, self.write, self.read)]
            try:
                yield
            finally:
                stop.set()
        for thread in running:
            thread.result()

    def write(self, client):
        number = next(self.numbers)
        with self.lock:
            edit = self.idle and self.chance.random() < 0.4
            batch = self.idle.pop(self.chance.randrange(len(self.idle))) if edit else None
        batch, request, after = self._edit(batch, number) if batch else self._create(number)
        status = self._send(client, *request)
        if status != 200 and request[1] == "/events":
            status = self._send(client, *request)  # Event ids make a retry safe.
        with self.lock:
            batch.before = batch.states[0]
            batch.states = [after] if status == 200 else [batch.before, after]
            self.touched.add(batch)
            self.counts["acknowledged" if status == 200 else "unanswered"] += 1
            if status == 200 and any(value is not None for value in after):
                self.idle.append(batch)

    def _create(self, number):
        kind = self.chance.choice(["users", "users", "items"])
        batch = Batch(kind, [f"{kind}-{number}-{place}" for place in range(WIDTH)], [(None,) * WIDTH])
        self.batches.append(batch)
        if kind == "items":
            return batch, ("POST", "/items", [item_body(name, 0, self.sources) for name in batch.ids]), (0,) * WIDTH
        events = [
            {"user_id": user, "item_id": f"item-{item}", "event_id": f"{user}-{item}"}
            for user in batch.ids
            for item in self.chance.sample(range(100), EVENTS_EACH)
        ]
        return batch, ("POST", "/events", events), (EVENTS_EACH,) * WIDTH

    def _edit(self, batch, number):
        present = [name for name, value in zip(batch.ids, batch.states[0], strict=True) if value is not None]
        if batch.kind == "items" and self.chance.random() < 0.6:
            changed = dict.fromkeys(present, number)
            request = ("PATCH", "/items", [{"id": name, "attributes": {"price": number}} for name in present])
        else:
            changed, request = {present[0]: None}, ("DELETE", f"/{batch.kind}/{present[0]}", None)
        return batch, request, tuple(map(changed.get, batch.ids, batch.states[0]))

    def _send(self, client, method, path, body):
        started = time.monotonic()
        try:
            answer = client.request(method, path, json=body)
        except httpx.TransportError:
            return None
        if answer.status_code == 503:
            self.slowest_refusal = max(self.slowest_refusal, time.monotonic() - started)
        elif answer.status_code != 200:
            self.violated("wrong answer", f"{method} {path}: {answer.status_code} {answer.text}")
        return answer.status_code

    def read(self, client):
        items, users = (self.gone[kind][-5:] for kind in ("items", "users"))
        user = f"user-{self.chance.randrange(100)}"
        try:
            listed = client.get(f"/recommend/{user}", params={"only": ["item-200", *items], "include_seen": True})
            erased = [client.get(f"/users/{name}") for name in users[-1:]]
        except httpx.TransportError:
            return
        self.counts["reads"] += 1
        if listed.status_code == 200:
            self.counts["degraded reads"] += "degraded" in listed.json()
            if [item["id"] for item in listed.json()["items"]] != ["item-200"]:
                self.violated("revived", listed.text)
        elif listed.status_code != 503:
            self.violated("wrong answer", listed.text)
        for answer in erased:
            if answer.status_code not in (404, 503):
                self.violated("revived", answer.text)

    def audit(self, clients, everything=False):
        """With the load stopped: what was written since the last audit and a sample of the rest, on each client."""
        sample = self.chance.sample(self.batches, min(len(self.batches), 5))
        for batch in self.batches if everything else self.touched.union(sample):
            found, *others = (tuple(_observe(client, batch.kind, name) for name in batch.ids) for client in clients)
            if any(other != found for other in others):
                self.violated("disagreed", f"{batch}: {found}, {others}")
            if found not in batch.states:
                partial = found != batch.before and any(map(_applied, found, batch.states[-1], batch.before))
                self.violated("partial" if partial else "lost", f"{batch}: {found}")
            elif batch in self.touched:
                self.gone[batch.kind] += (name for name, value in zip(batch.ids, found, strict=True) if value is None)
            batch.states = [found]
        self.touched.clear()
        for user in ("user-0", "stranger", *(batch.ids[-1] for batch in sample)):
            lists = [[item["id"] for item in client.get(f"/recommend/{user}").json()["items"]] for client in clients]
            if any(other != lists[0] for other in lists):
                self.violated("disagreed", f"{user}: {lists}")

    def violated(self, kind, evidence):
        self.counts[kind] += 1
        self.violations.append(f"{kind}: {evidence}")


def _applied(found, after, before):
    return found == after != before


def _observe(client, kind, name):
    answer = client.get(f"/{kind}/{name}")
    if answer.status_code == 404:
        return None
    body = answer.raise_for_status().json()
    return body["count"] if kind == "users" else body["attributes"]["price"]
