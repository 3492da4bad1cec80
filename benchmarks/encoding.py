"""The encoders beside stock sentence-transformers and transformers loops: python -m benchmarks.encoding [--quick]

Both sides start from the same strings or JPEG bytes, with their models loaded and warm, and no cache. They take turns,
and each keeps its best time. The large photos are posters enlarged to 1,600 x 2,400.
"""

import argparse
import io
import random
import statistics
import time

import torch
from PIL import Image
from sentence_transformers import SentenceTransformer
from tqdm import tqdm
from transformers import AutoModel, BitImageProcessorPil

from benchmarks.datasets import print_table, published
from model.arrays import unit_rows
from model.encoders import ImageEncoder, TextEncoder
from model.pictures import open_picture
from training.features import EncoderConfig
from training.files.read import read_tables

STOCK_BATCH = 32


def enlarged(poster):
    buffer = io.BytesIO()
    Image.open(io.BytesIO(poster)).convert("RGB").resize((1600, 2400)).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def stock_image_loop(name):
    processor, network = BitImageProcessorPil.from_pretrained(name), AutoModel.from_pretrained(name)

    @torch.inference_mode()
    def encode(files):
        outputs = []
        for start in range(0, len(files), STOCK_BATCH):
            pictures = [Image.open(io.BytesIO(data)).convert("RGB") for data in files[start : start + STOCK_BATCH]]
            outputs.append(network(**processor(pictures, return_tensors="pt")).pooler_output)
        return torch.cat(outputs).numpy()

    return encode


def timed(encode, inputs):
    started = time.perf_counter()
    vectors = encode(inputs)
    return time.perf_counter() - started, unit_rows(vectors)


def compare(inputs, ours, stock, rounds):
    ours(inputs[:4]), stock(inputs[:4])
    turns = [(timed(ours, inputs), timed(stock, inputs)) for _ in range(rounds)]
    our_seconds, stock_seconds = (min(seconds for seconds, _ in side) for side in zip(*turns, strict=True))
    (_, our_vectors), (_, stock_vectors) = turns[0]
    alone = statistics.median(timed(ours, [one])[0] for one in inputs[:20])
    return [
        f"{len(inputs):,}",
        f"{len(inputs) / our_seconds:.1f}",
        f"{len(inputs) / stock_seconds:.1f}",
        f"{stock_seconds / our_seconds:.2f}",
        f"{(our_vectors * stock_vectors).sum(axis=1).min():.4f}",
        f"{1000 * alone:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="an eighth of the inputs, once")
    parser.add_argument("--float32", action="store_true", help="as on a CPU without bfloat16")
    arguments = parser.parse_args()
    share, rounds = (8, 1) if arguments.quick else (1, 2)
    precision = torch.float32 if arguments.float32 else None

    def sample(values, size):
        return random.Random(0).sample(values, size // share)

    clothing, movies = (read_tables(None, published(name).items)[0] for name in ("amazon-clothing", "movies"))
    posters = [path.read_bytes() for path in sample(movies.images, 128)]
    names = EncoderConfig()
    text, image = (
        TextEncoder(names.text_encoder, precision=precision),
        ImageEncoder(names.image_encoder, precision=precision),
    )
    texts = text.encode, SentenceTransformer(names.text_encoder, device="cpu").encode
    pictures = lambda files: image.encode([open_picture(data) for data in files]), stock_image_loop(names.image_encoder)
    cases = {
        "Clothing titles": ([item.text() for item in sample(clothing.items, 1600)], *texts),
        "Film abstracts": ([item.text() for item in sample(movies.items, 640)], *texts),
        "Posters": (posters, *pictures),
        "Large photos": ([enlarged(poster) for poster in posters[: 64 // share]], *pictures),
    }
    rows = [[name, *compare(*case, rounds)] for name, case in tqdm(cases.items(), desc="Comparing")]
    print(f"Threads: {torch.get_num_threads()}. Ours in {text.precision}, stock in torch.float32.\n")
    print_table(["Input", "Count", "Ours a second", "Stock a second", "Ratio", "Lowest cosine", "One alone, ms"], rows)


if __name__ == "__main__":
    main()
