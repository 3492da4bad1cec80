import shutil

import faiss
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model import versions
from model.errors import InputError
from model.vocabulary import Vocabulary


@pytest.fixture
def models(shop_models, tmp_path):
    return shutil.copytree(shop_models, tmp_path / "models")


def republish(models, **options):
    bundle = versions.open_version(models)
    bundle.manifest.created_at += 1
    return versions.publish(bundle, models, **options)


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text()), st.text())
def test_a_vocabulary_finds_exactly_its_strings(strings, other):
    vocabulary = Vocabulary(Vocabulary.pack("v", strings), "v")
    assert [vocabulary.get(string) for string in strings] == list(range(len(strings)))
    assert list(vocabulary) == list(strings)
    assert (vocabulary.get(other) is None) == (other not in strings)


def test_faiss_opens_the_exported_indexes(models):
    folder = models / versions.active_version(models)
    assert [faiss.read_index(str(folder / f"{name}.faiss")).ntotal for name in ("items", "users")] == [240, 400]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("items.faiss", lambda data: data[:-1], "bytes"),
        ("encodings.vectors.npy", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        ("manifest.json", lambda data: data[:50], "manifest"),
        ("manifest.json", lambda data: data.replace(b'"format": ', b'"format": 99'), "upgrade"),
    ],
)
def test_a_damaged_bundle_is_refused_with_the_cause(models, name, damage, cause):
    active, spare = versions.active_version(models), republish(models, activate=False)
    path = models / spare / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        versions.activate(models, spare)
    assert versions.active_version(models) == active


def test_rollback_walks_back_through_the_versions_that_were_active(models):
    first, second = versions.active_version(models), republish(models)
    republish(models, activate=False)
    republish(models)
    assert [versions.rollback(models), versions.rollback(models)] == [second, first]
    with pytest.raises(InputError, match="no earlier"):
        versions.rollback(models)


def test_prune_spares_the_active_version_and_other_folders(models):
    first, second, third = versions.active_version(models), republish(models), republish(models)
    shutil.copytree(models / first, models / "notes")
    versions.activate(models, first)
    assert versions.prune(models, keep=1) == [second]
    assert [manifest.version for manifest in versions.list_versions(models)] == [first, third]
    assert (models / "notes").is_dir()


def test_a_second_trainer_is_turned_away(models):
    with versions.training_lock(models), pytest.raises(InputError, match="another trainer"):
        versions.training_lock(models).__enter__()
