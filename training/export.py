"""Lay a trained network, its tables and its data out as a bundle's arrays."""

import time

import numpy as np

from model.arrays import Array, unit_rows
from model.bundle import INDEX, Bundle, prefixed
from model.changes import user_key
from model.filters import pack_postings
from model.histories import fold_in
from model.manifest import Manifest
from model.posted import padded
from model.ranker import blend
from model.records import Encodings, hash_family
from model.vocabulary import Blobs, Vocabulary
from training.config import Config
from training.dataset import Dataset
from training.fans import fit_fans
from training.indexes import build_index, posted_cells
from training.links import fit_links
from training.network import fit as network
from training.space import ContentTables
from training.timelines import SPREE_SECONDS, Timelines, blank_records, count_likings, half_lives
from training.vogue import fit_vogue


def catalogue_arrays(dataset: Dataset, content: ContentTables, interactions: int) -> dict[str, Array]:
    """The arrays that are the same before and after the refit."""
    items = dataset.items
    groups = {group: number for number, group in enumerate(sorted({item.group_id or "" for item in items} | {""}))}
    aliases = {alias: row for row, item in enumerate(items) if dataset.listed[row] for alias in item.aliases}
    records = blank_records(dataset)
    records["listed"], records["available"] = dataset.listed, [item.available for item in items]
    records["group"] = [groups[item.group_id or ""] for item in items]
    records["family"] = [hash_family(item) for item in items]
    keys = np.array([user_key(user) for user in dataset.user_ids], np.int64)
    return {
        "items": records,
        "half_lives": half_lives(interactions),
        "spree_seconds": np.array(SPREE_SECONDS),
        "aliases.rows": np.array(list(aliases.values()), np.int32),
        "user_keys": np.sort(keys),
        "user_keys.rows": np.argsort(keys).astype(np.int32),
        f"content{INDEX}": content.index,
        **Vocabulary.pack("item_ids", (item.id for item in items)),
        **Vocabulary.pack("user_ids", dataset.user_ids),
        **Vocabulary.pack("groups", list(groups)[1:]),
        **Vocabulary.pack("aliases", aliases),
        **Blobs.pack("item_fields", [item.to_json() for item in items]),
        **Blobs.pack("thumbnails", dataset.content.thumbnails),
        **pack_postings(items),
        **prefixed("space", content.space.arrays),
        **{f"features.{number}": dataset.content.features[name] for number, name in enumerate(dataset.content.sources)},
    }


def make_bundle(
    dataset: Dataset,
    config: Config,
    shared: dict[str, Array],
    content: ContentTables,
    seen: Timelines,
    trained: network.Encodings,
) -> Bundle:
    """A bundle that ranks by the network alone, until it is given a ranker. `shared` is `catalogue_arrays`."""
    records = shared["items"].copy()
    count_likings(records, seen.log, shared["half_lives"])
    # The ranker outlives the refit, so the network's scores must keep their scale.
    scale = np.float32(1 / max(np.linalg.norm(trained.items, axis=1).mean(), 1e-12))
    vectors, folds = (np.ascontiguousarray(table, np.float32) for table in (trained.items * scale, trained.fold_in))
    encodings = Encodings(vectors, folds, content.codes, *padded(content.neighbours, content.similarities))
    ages = seen.ages
    links = fit_links(seen.offsets, seen.item, encodings.neighbours, encodings.similarities, config.seed, ages)
    arrays = shared | {
        "items": records,
        "vector_scale": np.array(scale),
        "recency": np.array(0.0),
        "vogue": np.zeros(0, np.float32) if ages is None else fit_vogue(records, content.codes, config.seed),
        "cells": posted_cells(vectors, config.seed),
        **({} if trained.users is None else {"user_vectors": unit_rows(trained.users)}),
        **prefixed("encodings", encodings._asdict()),
        **prefixed("links", links._asdict()),
        **prefixed("fans", fit_fans(seen, ages, encodings, content.space.first_width, config.seed)._asdict()),
        **prefixed("log", seen.log._asdict()),
        **prefixed("ranker", blend({"network": 1})._asdict()),
        **prefixed("placement", trained.placement),
        **prefixed("weights", trained.weights),
        **seen.details,
    }
    manifest = Manifest(
        created_at=time.time(),
        config=config.model_dump(mode="json"),
        sources=dataset.content.sources,
        text_fields=dataset.text_fields,
        users=len(dataset.user_ids),
        items=int(dataset.listed.sum()),
        interactions=len(seen.log.item),
        newest_timestamp=seen.newest_timestamp,
        absorbed=dataset.absorbed,
        curve=trained.curve,
    )
    bundle = Bundle(manifest, arrays)
    bundle.arrays[f"items{INDEX}"] = build_index(vectors, _user_vectors(bundle, seen), config.seed, hot=True)
    return bundle


def add_user_index(bundle: Bundle, seen: Timelines, seed: int) -> None:
    index = build_index(_user_vectors(bundle, seen), unit_rows(bundle.arrays["encodings.vectors"]), seed)
    bundle.arrays[f"users{INDEX}"] = index


def _user_vectors(bundle: Bundle, seen: Timelines) -> Array:
    arrays = bundle.arrays
    if "user_vectors" in arrays:
        return arrays["user_vectors"]
    folds = arrays["encodings.fold_in"]
    vectors = np.zeros((len(seen.offsets) - 1, folds.shape[1]), np.float32)
    fold_in(
        folds, folds, arrays["items"], seen.offsets, seen.item, seen.weights.copy(), float(arrays["recency"]), vectors
    )
    return vectors
