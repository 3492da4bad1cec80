"""The commands in the README and the guide, run as written on the demo shop."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.running_service import RunningService
from training.config import Config, load_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install, never end, or need another machine. The tests of the demo, the service and compose cover their like.
NOT_RUN = re.compile(r"^(make|pip|docker|torchrun|idfree serve|python -m benchmarks)|\.env|--every|redis://")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if not NOT_RUN.search(line)]


@pytest.fixture(scope="module")
def shop(demo_models, tmp_path_factory):
    folder = shutil.copytree(demo_models.parent, tmp_path_factory.mktemp("docs") / "shop")
    for copy, original in {"orders": "interactions", "events": "interactions", "products": "items"}.items():
        shutil.copy(folder / f"{original}.csv", folder / f"{copy}.csv")
    with RunningService(folder / "models", f"sqlite:///{folder}/models/store.sqlite") as service:
        yield folder, service.url


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_a_pages_commands_succeed(shop, page):
    folder, url = shop
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "NO_PROXY": "*"}
    scripts = [["sh", "-c", re.sub("^curl", "curl --fail-with-body", line)] for line in commands(page)]
    for *program, script in scripts + [[sys.executable, "-c", block] for block in blocks(page, "python")]:
        words = [*program, script.replace("http://127.0.0.1:8000", url)]
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"


def test_every_setting_is_documented_and_the_example_loads(tmp_path):
    page = ROOT / "docs" / "configuration.md"
    (tmp_path / "example.toml").write_text(blocks(page, "toml")[0])
    assert load_config(toml_path=tmp_path / "example.toml").meaning("view") == (1, False)
    documented = page.read_text() + page.with_name("paper.md").read_text()
    assert [name for name in Config.model_fields if f"`{name}`" not in documented] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
