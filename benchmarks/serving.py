"""The service's speed on each store, beside a plain FastAPI, FAISS and Redis service: python -m benchmarks.serving

The service and its encoder process get one core. The load, and Redis, get another.
"""

import argparse
import base64
import io
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import orjson
from matplotlib.figure import Figure
from PIL import Image
from tqdm import tqdm

from benchmarks.datasets import BUILD, DATA, ROOT, print_table, scrambled
from benchmarks.load import LOAD_CORE, ON_SERVER_CORE, Client, Figures, Step, one_at_a_time, paced, wrk
from idfree.commands.demo import train_shop
from model.bundle import Bundle
from model.items import Item
from model.versions import active_version, open_version
from tests.redis_server import RedisServer, free_port
from tests.running_service import RunningService, eventually
from tests.stores import BACK_ENDS, store_url

Row = tuple[str, Figures]
PLAIN_SERVICE = DATA.parent / "tools" / "plain_service.py"
LISTS, ALONE = "GET /recommend/{user}", "one connection"
PLOTTED = (LISTS, "category filter", "users with fresh events", "while 200 events/s arrive")
CATEGORIES, EVENT_BATCH, LONG_HISTORY = 20, 1000, 5000


def recommend_paths(users: Sequence[object], more: str = "") -> list[str]:
    return [f"/recommend/{quote(str(user), safe='')}?k=10{more}" for user in users]


def plain_rows(bundle: Bundle, folder: Path, seconds: int) -> Iterator[Row]:
    users, items = len(bundle.user_ids), len(bundle.item_ids)
    with RedisServer(folder / "plain", "--appendonly", "no") as redis:
        port = free_port()
        command = [sys.executable, "-B", "-m", "uvicorn", "plain_service:app", f"--app-dir={PLAIN_SERVICE.parent}"]
        options = [f"--port={port}", "--no-access-log", "--log-level=warning"]
        variables = {"REDIS_URL": redis.url, "ITEMS": str(items), "USERS": str(users), "OMP_NUM_THREADS": "1"}
        with subprocess.Popen([*ON_SERVER_CORE, *command, *options], env=os.environ | variables) as process:
            try:
                eventually(lambda: is_listening(port), 120)
                url, paths = f"http://127.0.0.1:{port}", recommend_paths(range(users))
                wrk(url, paths, 1)
                yield LISTS, wrk(url, paths, 2 * seconds)
                yield ALONE, wrk(url, paths, seconds, connections=1)
            finally:
                process.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def category_filters(client: Client, bundle: Bundle, items: list[str]) -> list[str]:
    """The bundle's own categories; if it has none, its items are dealt into some."""
    own = [name for row in range(len(items)) for name in Item.from_json(bundle.item_fields[row]).categories]
    if own:
        return random.choices(own, k=CATEGORIES)
    patches = [{"id": item, "categories": [str(random.randrange(CATEGORIES))]} for item in items]
    for start in range(0, len(patches), 1000):
        client.call("PATCH", "/items", patches[start : start + 1000])
    return list(map(str, range(CATEGORIES)))


def list_rows(url: str, bundle: Bundle, seconds: int) -> Iterator[Row]:
    users, items = ([ids[row] for row in range(len(ids))] for ids in (bundle.user_ids, bundle.item_ids))
    paths = recommend_paths(users)

    def event(user: str | None = None) -> dict[str, str]:
        return {"user_id": user or random.choice(users), "item_id": random.choice(items)}

    wrk(url, paths, 1)
    yield LISTS, wrk(url, paths, 2 * seconds)
    yield ALONE, wrk(url, paths, seconds, connections=1)
    with paced(url, lambda client, _: client.call("POST", "/events", event()), 200, connections=32) as writes:
        beside_writes = wrk(url, paths, seconds)
    yield "while 200 events/s arrive", beside_writes
    yield "those events", writes[0]
    with closing(Client(url)) as client:
        fresh = random.sample(users, min(len(users), 5000))
        client.call("POST", "/events", [event(user) for user in fresh * 2])
        yield "users with fresh events", wrk(url, recommend_paths(fresh), seconds)
        names = category_filters(client, bundle, items)
        filtered = [f"{path}&category={quote(random.choice(names), safe='')}" for path in paths]
        yield "category filter", wrk(url, filtered, seconds)
        history = random.sample(items, min(len(items) // 2, LONG_HISTORY))
        client.call("POST", "/events", [{"user_id": "collector", "item_id": item} for item in history])
    yield f"history of {len(history):,} items", wrk(url, recommend_paths(["collector"]), seconds // 2 or 1, 1)

    def get(template: str) -> Step:
        def step(client: Client, _: int) -> object:
            user, item = (quote(random.choice(ids), safe="") for ids in (users, items))
            return client.call("GET", template.format(user=user, item=item))

        return step

    def post_item(client: Client, number: int) -> object:
        return client.call("POST", "/items", {"id": f"new-{number}", "features": features})

    sources = bundle.manifest.sources
    features = {name: [random.gauss() for _ in range(source.dimensions)] for name, source in sources.items()}
    options = ("k=100", "offset=500", "diversity=0.5", "explain=true", "details=true")
    reads = [f"/recommend/{{user}}?{option}" for option in options]
    reads += ["/trending", "/similar/{item}", "/audience/{item}", "/items/{item}", "/users/{user}"]
    steps = {f"GET {path}": get(path) for path in (*reads, "/model", "/metrics", "/readyz")} | {
        "POST /recommend": lambda client, _: client.call("POST", "/recommend", {"history": random.sample(items, 10)}),
        "POST /search, features": lambda client, _: client.call("POST", "/search", {"features": features}),
        "POST /events": lambda client, _: client.call("POST", "/events", event()),
        "POST /items, features": post_item,
        "PATCH /items/{item}": lambda client, n: client.call("PATCH", "/items/new-0", {"attributes": {"price": n}}),
        "DELETE /items/{item}": lambda client, number: client.call("DELETE", f"/items/new-{number}"),
        "DELETE /users/{user}": lambda client, n: client.call("DELETE", f"/users/{quote(users[n % len(users)], '')}"),
    }
    for name, step in steps.items():
        yield f"{name}, one at a time", one_at_a_time(url, step, seconds / 5)
    batches = [orjson.dumps([event() for _ in range(EVENT_BATCH)]) for _ in range(50)]
    batched = one_at_a_time(url, lambda client, n: client.call("POST", "/events", batches[n % 50]), seconds)
    yield f"events in batches of {EVENT_BATCH:,}", batched._replace(per_second=batched.per_second * EVENT_BATCH)


def encoder_rows(url: str, shop: Path, seconds: int) -> Iterator[Row]:
    """On the demo shop, whose model has real encoders."""
    photos = []
    for path in sorted((shop / "images").iterdir())[:20]:
        with Image.open(path) as picture, io.BytesIO() as buffer:
            picture.resize((1000, 1000)).save(buffer, "JPEG", quality=90)
            photos.append(base64.b64encode(buffer.getvalue()).decode())

    def post_until_listed(with_photo: bool) -> Step:
        def step(client: Client, number: int) -> None:
            item = {"id": f"new-{with_photo}-{number}", "title": f"Red wool jumper, size {number}"}
            item["description"] = "Knitted from soft merino wool, with ribbed cuffs and a crew neck. Machine washable."
            client.call("POST", "/items", item | ({"image": photos[number % len(photos)]} if with_photo else {}))
            if not client.call("GET", f"/recommend/customer-001?only={item['id']}")["items"]:
                raise SystemExit("a posted item was not recommendable on the next request")

        return step

    def read(client: Client, number: int) -> object:
        return client.call("GET", f"/recommend/customer-{number % 500 + 1:03}")

    yield "post to recommendable, text", one_at_a_time(url, post_until_listed(False), seconds / 2)
    yield "post to recommendable, 1,000 px photo", one_at_a_time(url, post_until_listed(True), seconds)
    with paced(url, read, 500) as reads:
        one_at_a_time(url, post_until_listed(True), seconds)
    yield "500 reads/s while photos are encoded", reads[0]
    steps: dict[str, Step] = {
        "GET /search": lambda client, number: client.call("GET", f"/search?q=warm+jumper+{number}"),
        "POST /search, photo": lambda client, number: client.call("POST", "/search", {"image": photos[number % 20]}),
        "GET /thumbnails/{item}": lambda client, _: client.call("GET", "/thumbnails/sku-001"),
    }
    for name, step in steps.items():
        yield f"{name}, one at a time", one_at_a_time(url, step, seconds / 5)


@contextmanager
def serving(models: Path, back_end: str) -> Iterator[str]:
    """A copy of the models, on a store of its own."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD)))
        shutil.copytree(models, folder / "models", ignore=shutil.ignore_patterns("store.*"))
        store = stack.enter_context(store_url(back_end, folder))
        yield stack.enter_context(RunningService(folder / "models", store, prefix=ON_SERVER_CORE)).url


def plot(results: dict[str, dict[str, Figures]], path: Path) -> None:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    axes = figure.subplots()
    for shift, back_end, label in ((-0.2, "sqlite", "idfree on SQLite"), (0.2, "redis", "idfree on Redis")):
        rates = [results[back_end][name].per_second for name in PLOTTED]
        bars = axes.barh([row + shift for row in range(len(PLOTTED))], rates, 0.38, label=label)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    if plain := results.get("plain"):
        label = f"plain service, no ranker: {plain[LISTS].per_second:,.0f}"
        axes.axvline(plain[LISTS].per_second, color="black", linestyle="--", label=label)
    axes.set_yticks(range(len(PLOTTED)), PLOTTED)
    axes.set_xlabel("requests a second, on one core")
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=120)


def report(results: dict[str, dict[str, Figures]]) -> None:
    def cell(server: str, name: str) -> str:
        if name not in results[server]:
            return ""
        rate, median, slowest = results[server][name]
        text = f"{rate:,.0f}/s, {median:.2f} ms, {slowest:.1f} ms"
        if name == LISTS and server != "plain" and "plain" in results:
            return f"{text} ({rate / results['plain'][LISTS].per_second:.1f}x plain)"
        return f"{text} ({rate / results[server][LISTS].per_second:.0%})" if name in PLOTTED[1:] else text

    rows = [[name, *(cell(server, name) for server in results)] for name in results["sqlite"]]
    print_table(["Rate, median, p99", *results], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a models folder trained on amazon-sports (default: train one)")
    parser.add_argument("--quick", action="store_true", help="a second for each figure, and no plot in docs/")
    arguments = parser.parse_args()
    seconds, models, shop = 1 if arguments.quick else 6, arguments.models or BUILD / "serving", BUILD / "demo-shop"
    BUILD.mkdir(parents=True, exist_ok=True)
    if not arguments.models and not active_version(models):
        files = scrambled("amazon-sports", 0).arguments()
        subprocess.run([sys.executable, "-m", "idfree", "train", *files, f"--models={models}"], check=True)
    if not active_version(shop / "models"):
        train_shop(shop, 300)
    random.seed(0)
    os.sched_setaffinity(0, {LOAD_CORE})
    bundle, results = open_version(models), {}
    if PLAIN_SERVICE.exists():
        with tempfile.TemporaryDirectory() as folder:
            results["plain"] = dict(tqdm(plain_rows(bundle, Path(folder), seconds), "plain", 2))
    else:
        print(f"No {PLAIN_SERVICE}, so no ratios to it.", file=sys.stderr)
    for back_end in BACK_ENDS:
        with serving(models, back_end) as url:
            results[back_end] = dict(tqdm(list_rows(url, bundle, seconds), back_end, 28))
        with serving(shop / "models", back_end) as url:
            results[back_end] |= dict(tqdm(encoder_rows(url, shop, seconds), f"{back_end}, encoders", 6))
    report(results)
    plot(results, BUILD / "serving.png" if arguments.quick else ROOT / "docs" / "serving.png")


if __name__ == "__main__":
    main()
