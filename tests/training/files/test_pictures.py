import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from model.errors import InputError
from training.files import fetch


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"picture")
    return [folder / name for name in names]


def test_paths_are_relative_to_the_file(read, found, tmp_path):
    first, second = touch(tmp_path, "photos/a, b.jpg", "photos/c.png")
    items = f'id,image\n1,"photos/a, b.jpg"\n2,"photos\\c.png, photos/d.png"\n3,gone.jpg\n4,\n5,{"x" * 999}\n'
    tables, summary = read(items=items)
    assert tables.images == [first, second, None, None, None]
    assert (found(summary, "kept", "no such picture"), summary.items_without_image) == ([4, 6], 3)


def test_a_tree_of_files_named_by_id(read, tmp_path):
    beside, elsewhere, by_sku = touch(tmp_path, "images/010/0108.JPG", "other/x/0108.webp", "other/s.png")
    items = "article_id,sku\n0108,\n0109,s\n"
    assert read(items=items)[0].images == [beside, None]
    assert read(items=items, images=tmp_path / "other")[0].images == [elsewhere, by_sku]
    with pytest.raises(InputError, match="no such folder"):
        read(items=items, images=tmp_path / "gone")


@contextmanager
def picture_server():
    """A loopback server, as its address and the paths that it was asked for."""
    asked, stopping, together = [], threading.Event(), threading.Barrier(3, timeout=20)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            path, _, target = self.path.partition("?to=")
            if path.startswith("/together"):
                together.wait()
            self.send_response({"/moved": 302, "/loop": 302, "/gone": 404}.get(path, 200))
            self.send_header("Location", target or "/loop")
            self.send_header("Content-Type", "text/html" if path == "/page" else "image/png")
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(b"x" * 5000 if path == "/large" else path.encode())
                while path == "/drip" and not stopping.wait(0.02):
                    self.wfile.write(b".")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}", asked
        finally:
            stopping.set()
            server.shutdown()


@pytest.fixture
def fetched(read, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def fetched(host, paths, hosts):
        items = "id,image\n" + "".join(f"{number},http://{host}{path}\n" for number, path in enumerate(paths))
        tables, summary = read(items=items, image_hosts=hosts, image_cache=tmp_path / "cache")
        return [path and path.read_bytes() for path in tables.images], str(summary)

    return fetched


def test_only_listed_hosts_are_asked_and_only_once(fetched):
    with picture_server() as (host, asked), picture_server() as (other, other_asked):
        for hosts in ((), (other,)):
            pictures, summary = fetched(host, ["/a"], hosts)
            assert (pictures, asked) == ([None], []) and "--image-host" in summary
        assert fetched(host, ["/a", "/a"], (host,))[0] == [b"/a", b"/a"]
        assert fetched(host, ["/a"], ("127.0.0.1",))[0] == [b"/a"]
        assert asked == ["/a"]
        pictures, summary = fetched(host, ["/moved?to=/b", f"/moved?to=http://{other}/c"], ("127.0.0.1",))
        assert (pictures, other_asked) == ([b"/b", None], []) and "redirects to a host that is not listed" in summary


def test_pictures_are_fetched_in_parallel(fetched):
    paths = [f"/together{number}" for number in range(3)]
    with picture_server() as (host, _):
        assert fetched(host, paths, (host,))[0] == [path.encode() for path in paths]


def test_failures_are_reported_and_not_cached(fetched, monkeypatch, tmp_path):
    monkeypatch.setattr(fetch, "MAX_BYTES", 4000)
    with picture_server() as (host, _):
        pictures, summary = fetched(host, ["/large", "/gone", "/page", "/loop"], (host,))
        assert pictures == [None] * 4
        assert all(words in summary for words in ("larger than", "answered 404", "sent a page", "too often"))
        monkeypatch.setattr(fetch, "MAX_SECONDS", 0.2)
        assert "took more than 0.2 s" in fetched(host, ["/drip"], (host,))[1]
    assert not list((tmp_path / "cache").iterdir())
