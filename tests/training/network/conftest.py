from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from model.neighbours import nearest
from training.network.base import Inputs
from training.network.config import PAPER, NetworkConfig
from training.network.fit import fit_network
from training.network.graph import Graph


@dataclass
class Shop:
    """Users who each like one kind of item. The features tell the kind, noisily."""

    user: np.ndarray
    item: np.ndarray
    users: int
    features: dict
    user_kind: np.ndarray
    item_kind: np.ndarray

    def changed(self, **fields):
        return replace(self, **fields)

    def content(self):
        return np.hstack([np.zeros((len(self.item_kind), 1), np.float32), *self.features.values()])

    def fit(self, recipe="default", validation=None, epochs=None, weights=None, **settings):
        config = NetworkConfig(**(PAPER if recipe == "paper" else {}) | {"device": "cpu"} | settings)
        tables = nearest(self.content(), 20)
        return fit_network(
            self.user, self.item, self.users, self.features, *tables, config, validation, epochs, weights
        )

    def inputs(self):
        liked = Graph.of(torch.tensor(self.user), torch.tensor(self.item), (self.users, len(self.item_kind)))
        return Inputs(liked, self.features, *map(torch.tensor, nearest(self.content(), 20)))

    def matrix(self):
        liked = np.zeros((self.users, len(self.item_kind)))
        liked[self.user, self.item] = 1
        return liked

    def precision(self, encodings):
        """The share of each user's five best unseen items that are of their kind."""
        liked = self.matrix()
        users = liked @ encodings.fold_in if encodings.users is None else encodings.users
        top = np.argsort(np.where(liked, np.inf, -users @ encodings.items.T))[:, :5]
        return (self.item_kind[top] == self.user_kind[:, None]).mean()


@pytest.fixture(scope="session")
def make_shop():
    def make(users=150, items=100, kinds=5, each=5, noise=1.0, seed=0):
        rng, centres = np.random.default_rng(seed), np.random.default_rng(0)
        user_kind, item_kind = rng.integers(kinds, size=users), rng.permutation(items) % kinds
        item = [rng.choice(np.flatnonzero(item_kind == kind), each, replace=False) for kind in user_kind]
        features = {
            name: (centres.normal(size=(kinds, size))[item_kind] + noise * rng.normal(size=(items, size))).astype("f4")
            for name, size in (("text", 12), ("image", 8))
        }
        user = np.repeat(np.arange(users, dtype=np.int32), each)
        return Shop(user, np.array(item, np.int32).ravel(), users, features, user_kind, item_kind)

    return make


@pytest.fixture(scope="session")
def shop(make_shop):
    return make_shop()
