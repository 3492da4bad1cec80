import os
import shlex
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from idfree.cli import main
from training.files.read import read_tables


def test_the_demo_answers_its_printed_curl_and_cleans_up(tmp_path):
    real_store = tmp_path / "real.sqlite"
    environment = os.environ | {"TMPDIR": str(tmp_path), "IDFREE_STORE": f"sqlite:///{real_store}"}
    command = [sys.executable, "-m", "idfree", "demo", "--products", "60", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, cwd=tmp_path) as demo:
        try:
            printed = ""
            for line in demo.stdout:
                printed += line
                if "curl" in line:
                    break
            assert "synthetic" in printed
            program, url = shlex.split(line)
            answer = httpx.get(url, trust_env=False).json()
            assert (program, answer["source"], len(answer["items"])) == ("curl", "personal", 3)
            console = printed.split("Console")[1].split()[0]
            assert "<title>idfree console" in httpx.get(console, trust_env=False).text
            assert list(tmp_path.glob("idfree-demo-*"))
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert not list(tmp_path.glob("idfree-demo-*"))
    assert not real_store.exists()


def test_the_shop_is_ordinary_files_with_tastes_to_learn(demo_models):
    from model.versions import open_version

    tables, _ = read_tables(demo_models.parent / "interactions.csv", demo_models.parent / "items.csv")
    assert len({item.title for item in tables.items}) == len({path.read_bytes() for path in tables.images}) == 60
    assert set(tables.interactions["event_type"]) == {"view", "cart", "purchase"}
    assert tables.interactions["timestamp"].null_count() == 0
    manifest = open_version(demo_models).manifest
    assert set(manifest.sources) == {"text", "image"}
    results = manifest.validation["results"]
    assert results["idfree"]["ndcg@20"] > results["popular"]["ndcg@20"]


def test_a_folder_with_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "items.csv").write_text("mine")
    assert main(["demo", "--folder", str(tmp_path), "--port", "0"]) == 2
    assert "new or empty folder" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("options", "cause"), [(["--products", "3"], "--products"), (["--port", "x"], "port"), ([], "cannot listen")]
)
def test_wrong_options_are_refused_before_any_work(tmp_path, capsys, options, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["demo", "--folder", str(tmp_path), "--port", str(taken.getsockname()[1]), *options]) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
