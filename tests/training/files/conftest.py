import pytest

from training.files.arguments import FileOptions
from training.files.read import read_tables


@pytest.fixture
def read(tmp_path):
    """Read files with these contents: text, bytes or a path."""

    def save(name, content):
        if not isinstance(content, str | bytes):
            return content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    def read(interactions=None, items=None, known_ids=(), **options):
        paths = save("interactions.csv", interactions), save("items.csv", items)
        return read_tables(*paths, FileOptions(**options), known_ids=known_ids)

    return read


@pytest.fixture
def found():
    """The lines of the one finding whose reason holds the words."""

    def found(summary, outcome, words):
        findings = [finding for report in summary.files.values() for finding in report.findings]
        (finding,) = [each for each in findings if each.outcome == outcome and words in each.reason]
        return finding.lines

    return found
