import json
import shutil
import socket

import numpy as np
import pytest
import torch
from huggingface_hub import close_session
from PIL import Image

from model.arrays import unit_rows
from model.encoders import ImageEncoder, TextEncoder, load_encoder
from model.errors import InputError
from model.manifest import FeatureSource
from model.pretrained import locate
from training.demo.drawing import draw_product
from training.demo.shop import KINDS
from training.features import EncoderConfig

DEFAULTS = EncoderConfig()
TEXTS = ["Red wool jumper", "A cast-iron pot for stews. " * 90, "mug", "Größe 42 — 青い靴", "Tent for two people"]


@pytest.fixture(scope="module")
def text_encoder():
    return TextEncoder(DEFAULTS.text_encoder)


@pytest.fixture
def folder(tmp_path):
    """The default text model as a local folder: its weights linked, its settings free to change."""
    original = locate(DEFAULTS.text_encoder, None)[0]
    copy = shutil.copytree(original, tmp_path / "encoder", ignore=shutil.ignore_patterns("*.safetensors"))
    (copy / "model.safetensors").symlink_to(original / "model.safetensors")
    return copy


def stock_vectors(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(name), device="cpu").encode(TEXTS, normalize_embeddings=True)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_text_matches_sentence_transformers_at_any_precision(text_encoder, folder, precision):
    encoder = TextEncoder(DEFAULTS.text_encoder, precision=precision)
    assert (encoder.encode(TEXTS) * stock_vectors(folder)).sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert encoder.source == text_encoder.source


@pytest.mark.parametrize(
    "pooling", [{"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {"pooling_mode": "max"}]
)
def test_a_folder_sets_its_own_pooling_and_length(text_encoder, folder, pooling):
    (folder / "1_Pooling/config.json").write_text(json.dumps({"word_embedding_dimension": 384, **pooling}))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    vectors = TextEncoder(str(folder)).encode(TEXTS)
    assert (vectors * stock_vectors(folder)).sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert (vectors * text_encoder.encode(TEXTS)).sum(axis=1).max() < 0.95


def test_a_text_does_not_depend_on_its_batch(text_encoder):
    texts = [*TEXTS, "lone surrogate \ud800", "word " * 100_000]
    alone = np.vstack([text_encoder.encode([text]) for text in texts])
    assert (alone * text_encoder.encode(texts)).sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert text_encoder.encode([]).shape == (0, 384)


def test_pictures_match_transformers():
    from transformers import AutoModel, BitImageProcessorPil

    pictures = [draw_product(kind["drawing"], (40, 80, 140), "striped") for kind in list(KINDS.values())[:5]]
    pictures[0] = pictures[0].resize((200, 320))
    encoder, path = ImageEncoder(DEFAULTS.image_encoder), locate(DEFAULTS.image_encoder, None)[0]
    with torch.inference_mode():
        stock = AutoModel.from_pretrained(path)(
            **BitImageProcessorPil.from_pretrained(path)(pictures, return_tensors="pt")
        )
    assert (encoder.encode(pictures) * unit_rows(stock.pooler_output.numpy())).sum(axis=1).min() > 0.99
    strips = [Image.new("RGB", size, "red") for size in [(1, 1), (3, 3), (200_000, 1)]]
    assert np.ptp(encoder.encode(strips), axis=0).max() < 0.02


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_vectors_from_cuda_can_be_mixed_with_a_cpus():
    pictures = [draw_product(kind["drawing"], (40, 80, 140), "striped") for kind in KINDS.values()]
    for kind, name, inputs in (
        (TextEncoder, DEFAULTS.text_encoder, TEXTS),
        (ImageEncoder, DEFAULTS.image_encoder, pictures),
    ):
        cuda, cpu = kind(name, device="cuda"), kind(name, precision=torch.float32)
        assert (cuda.encode(inputs) * cpu.encode(inputs)).sum(axis=1).min() > 0.99
        assert cuda.source == cpu.source


def test_a_downloaded_model_loads_without_the_network(text_encoder, monkeypatch):
    close_session()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("the network was used"))
    assert TextEncoder(DEFAULTS.text_encoder).source == text_encoder.source
    assert load_encoder("text", text_encoder.source).source == text_encoder.source


def test_a_changed_folder_is_not_the_encoder_that_a_model_needs(folder):
    source = TextEncoder(str(folder)).source
    assert load_encoder("text", source).source == source
    (folder / "config.json").write_text((folder / "config.json").read_text().replace("gelu", "relu"))
    with pytest.raises(InputError, match="the model needs"):
        load_encoder("text", source)


def test_pickled_weights_are_never_loaded(folder):
    (folder / "model.safetensors").unlink()
    torch.save({}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        TextEncoder(str(folder))


def test_a_folder_that_lacks_weights_or_words_is_refused(folder):
    settings = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | {"num_hidden_layers": 7}))
    with pytest.raises(InputError, match="lack 16 weights"):
        TextEncoder(str(folder))
    for name in ("tokenizer.json", "vocab.txt"):
        (folder / name).unlink()
    with pytest.raises(InputError, match="no vocabulary"):
        TextEncoder(str(folder))


def test_a_model_that_brings_code_is_refused(folder):
    code = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(code))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="custom code"):
        TextEncoder(str(folder))
    assert not (folder / "ran").exists()


def test_what_cannot_be_honoured_is_refused(folder):
    with pytest.raises(InputError, match="as the image encoder"):
        ImageEncoder(str(folder))
    with pytest.raises(InputError, match="precomputed image features"):
        load_encoder("image", FeatureSource(dimensions=8))
    with pytest.raises(InputError, match="no such folder"):
        TextEncoder(str(folder / "absent"))
    (folder / "modules.json").write_text('[{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]')
    with pytest.raises(InputError, match="Dense module"):
        TextEncoder(str(folder))
