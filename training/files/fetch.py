"""Download pictures from the hosts that the user lists, and from nowhere else."""

import asyncio
import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

import httpx
from tqdm import tqdm

from model.errors import InputError
from model.pictures import MAX_BYTES

MAX_SECONDS = 30.0
MAX_REDIRECTS = 3
PARALLEL = 8
Address = tuple[str, int | None]


class _Refused(Exception):
    """Why a picture was not fetched."""


def fetch_pictures(urls: Collection[str], hosts: Collection[str], cache: Path) -> dict[str, Path | str]:
    """For each URL, its file in the cache or the reason why there is none."""
    allowed = {_listed_address(host) for host in hosts}
    results: dict[str, Path | str] = {}
    missing = []
    for url in urls:
        results[url] = path = cache / hashlib.sha256(url.encode()).hexdigest()
        if not allowed:
            results[url] = "the picture is a URL, and none is fetched without --image-host HOST"
        elif refusal := _refusal(url, allowed):
            results[url] = refusal
        elif not path.exists():
            missing.append((url, path))
    if missing:
        cache.mkdir(parents=True, exist_ok=True)
        asyncio.run(_download_all(missing, allowed, results))
    return results


def _absolute(url: str) -> httpx.URL:
    return httpx.URL("https:" + url if url.startswith("//") else url)


def _listed_address(host: str) -> Address:
    try:
        url = _absolute(host if "//" in host else "//" + host)
    except httpx.InvalidURL:
        raise InputError(f"--image-host {host}: write a host name, as in cdn.example.com, or HOST:PORT") from None
    return url.host, url.port


def _refusal(address: str, allowed: set[Address]) -> str | None:
    """A host that is listed without a port is allowed on any, though not by way of a redirect."""
    try:
        url = _absolute(address)
        if url.scheme in ("http", "https") and {(url.host, url.port), (url.host, None)} & allowed:
            return None
        return f"the picture's host is not listed: add --image-host {url.netloc.decode()}"
    except (httpx.InvalidURL, ValueError):
        return "the picture's URL is not valid"


async def _download_all(jobs: list[tuple[str, Path]], allowed: set[Address], results: dict[str, Path | str]) -> None:
    async def work(queue: Iterator[tuple[str, Path]]) -> None:
        for url, path in queue:
            try:
                async with asyncio.timeout(MAX_SECONDS):
                    data = await _download(client, url, allowed)
            except _Refused as refusal:
                results[url] = str(refusal)
            except (TimeoutError, httpx.TimeoutException):
                results[url] = f"the picture took more than {MAX_SECONDS:g} s"
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                results[url] = f"the picture could not be fetched: {type(error).__name__}"
            else:
                partial = path.with_suffix(f".{os.getpid()}")
                partial.write_bytes(data)
                partial.replace(path)
            bar.update()

    # Compression is declined, since a small answer could unpack past the limit.
    async with httpx.AsyncClient(timeout=None, headers={"Accept-Encoding": "identity"}) as client:
        with tqdm(total=len(jobs), desc="Fetching pictures", delay=1, leave=False) as bar:
            queue = iter(jobs)
            await asyncio.gather(*(work(queue) for _ in range(PARALLEL)))


async def _download(client: httpx.AsyncClient, url: str, allowed: set[Address]) -> bytes:
    for _ in range(MAX_REDIRECTS + 1):
        async with client.stream("GET", _absolute(url)) as response:
            if response.next_request:
                target = response.next_request.url
                url = str(target)
                new_port = target.port not in (None, response.url.port) and (target.host, target.port) not in allowed
                if new_port or _refusal(url, allowed):
                    raise _Refused("the picture redirects to a host that is not listed")
                continue
            if response.status_code != 200:
                raise _Refused(f"the picture's server answered {response.status_code}")
            if response.headers.get("content-type", "").startswith("text/"):
                raise _Refused("the picture's server sent a page, not a picture")
            data = bytearray()
            async for chunk in response.aiter_raw():
                data += chunk
                if len(data) > MAX_BYTES:
                    raise _Refused(f"the picture is larger than {MAX_BYTES >> 20} MiB")
            return bytes(data)
    raise _Refused("the picture redirects too often")
