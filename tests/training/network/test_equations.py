"""The paper's equations, and the default recipe's use of them, against dense NumPy written from the text."""

import numpy as np
import pytest
import torch
from scipy.special import expit, logsumexp

from training.network import position, views
from training.network.config import PAPER, NetworkConfig
from training.network.full import FullNetwork, row_positions
from training.network.graph import Graph, edge_products, propagate
from training.network.precomputed import PrecomputedNetwork
from training.network.similarity import nearest_on_device

USERS, ITEMS, WIDTH, K, LAYERS, ALPHA, TAU = 9, 30, 6, 3, 3, 0.3, 0.2
SETTINGS = PAPER | {"width": WIDTH, "k": K, "L": LAYERS, "alpha": ALPHA, "tau": TAU}
TRIPLES = np.array([[0, 3, 5, 8], [10, 12, 20, 31], [9, 15, 15, 38]])


def dense(graph):
    matrix = np.zeros(graph.shape)
    np.add.at(matrix, (graph.rows, graph.columns), graph.values.detach().numpy())
    return matrix


def close(ours, theirs):
    np.testing.assert_allclose(ours.detach() if torch.is_tensor(ours) else ours, theirs, atol=2e-5, rtol=1e-4)


def cosines(first, second):
    return np.array([[a @ b / np.linalg.norm(a) / np.linalg.norm(b) for b in second] for a in first])


def top_k(vectors):
    similar = cosines(vectors, vectors)
    return np.where(similar >= np.sort(similar)[:, [-K]], similar, 0).clip(0)


def layers(graph, fused):
    scale = np.diag(graph.sum(axis=1) ** -0.5)
    return [np.linalg.matrix_power(scale @ graph @ scale, layer) @ fused for layer in range(LAYERS + 1)]


class Paper:
    def __init__(self, shop, **settings):
        torch.manual_seed(0)
        self.network = FullNetwork(shop.inputs(), NetworkConfig(**SETTINGS | settings))
        for parameter in self.network.norms.parameters():
            torch.nn.init.normal_(parameter)
        self.weights = {name: value.double().numpy() for name, value in self.network.state_dict().items()}
        self.R = shop.matrix()
        # Eq. 1, for text (0) and image (1).
        items = [shop.features[name] for name in ("text", "image")]
        self.x = [(self.R @ each / self.R.sum(axis=1, keepdims=True), each) for each in items]

    def linear(self, name, rows):
        return rows @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def h(self, number):
        hidden = np.tanh(self.linear(f"projections.{number}", np.vstack(self.x[number])))
        hidden = (hidden - hidden.mean(1, keepdims=True)) / np.sqrt(hidden.var(1, keepdims=True) + 1e-5)
        return hidden * self.weights[f"norms.{number}.weight"] + self.weights[f"norms.{number}.bias"]

    def h_tilde(self, number):
        def encoding(pos):
            return [wave(pos / 10000 ** (2 * j / WIDTH)) for j in range(WIDTH // 2) for wave in (np.sin, np.cos)]

        return self.h(number) + np.array([encoding(pos) for pos in [*range(USERS), *range(ITEMS)]])

    def h_hat(self):
        return ALPHA * self.h_tilde(0) + (1 - ALPHA) * self.h_tilde(1)

    def graph(self, users, items):
        return np.block([[users, self.R], [self.R.T, items]])

    def static(self):
        return self.graph(*(sum(top_k(x[side]) for x in self.x) for side in (0, 1)))

    def adaptive(self):
        starts, ends = self.linear("edge_maps.0", self.h_tilde(0)), self.linear("edge_maps.1", self.h_tilde(1))
        graph = self.static() * expit(starts.clip(0) @ ends.clip(0).T)
        return self.graph(graph[:USERS, :USERS], graph[USERS:, USERS:])

    def loss(self):
        return self.network.loss(self.network.static_graph, *torch.tensor(TRIPLES))

    def encoded_triples(self):
        return np.mean(layers(self.adaptive(), self.h_hat()), axis=0)[TRIPLES]


@pytest.fixture(scope="module")
def small(make_shop):
    return make_shop(users=USERS, items=ITEMS, kinds=2, each=4)


@pytest.fixture
def paper(small):
    return Paper(small)


def test_eq_1_and_4_initial_embeddings(paper):
    for number, ours in enumerate(paper.network.content()):
        close(ours, paper.h(number))


def test_eq_2_3_and_9_augmented_graph(paper):
    close(dense(paper.network.static_graph), paper.static())


def test_eq_2_as_searched_on_an_accelerator(small):
    rows, values = nearest_on_device(torch.tensor(small.features["text"]), K - 1)
    close(dense(Graph.of_neighbours(rows, values)) + np.eye(ITEMS), top_k(small.features["text"]))


def test_eq_5_6_and_8_positions_and_fusion(paper):
    close(row_positions(2, 4), [[0, 1, 0, 1], [np.sin(1), np.cos(1), np.sin(0.01), np.cos(0.01)]])
    embeddings, fused = paper.network.embed()
    for number, ours in enumerate(embeddings):
        close(ours, paper.h_tilde(number))
    close(fused, paper.h_hat())


def test_eq_7_adaptive_weights_and_their_gradient(paper):
    network = paper.network
    close(dense(network.adapted(network.static_graph, network.embed()[0])), paper.adaptive())
    paper.loss().backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in network.edge_maps.parameters())


def test_eq_9_denoising_keeps_a_share_of_the_edges_by_weight(paper):
    kept = np.mean([dense(paper.network.denoised()) > 0 for _ in range(300)], axis=0)
    graph = paper.static()
    weights = graph / np.sqrt(np.outer(graph.sum(1), graph.sum(1)))
    assert kept[graph > 0].mean() == pytest.approx(1 - PAPER["rho"], abs=0.01)
    assert np.corrcoef(kept[graph > 0], weights[graph > 0])[0, 1] > 0.95
    assert not kept[graph == 0].any()


@pytest.mark.parametrize("switch", [{}, {"adaptive_graph": False}, {"augmented_graph": False}])
def test_eq_10_encodings_at_inference(make_shop, switch):
    shop = make_shop(users=USERS, items=ITEMS, kinds=1, each=15)
    paper = Paper(shop, **switch)
    fused = paper.h_hat()
    graph = paper.static() if switch else paper.graph(top_k(fused[:USERS]), top_k(fused[USERS:]))
    if "augmented_graph" in switch:
        graph = paper.graph(np.zeros((USERS, USERS)), np.zeros((ITEMS, ITEMS)))
    expected, vectors = np.mean(layers(graph, fused), axis=0), paper.network.encode()
    close(torch.cat([vectors.users, vectors.items]), expected)
    if "augmented_graph" in switch:
        folded = paper.R @ vectors.fold_in.detach().numpy() / np.sqrt(15)
        close(folded + fused[:USERS] / (LAYERS + 1), expected[:USERS])


def test_eq_11_to_14_losses(paper, small):
    users, positives, negatives = paper.encoded_triples()
    margins = cosines(users, negatives) - np.diag(cosines(users, positives))[:, None]
    recommendation = logsumexp(margins / TAU, axis=1).mean()
    close(Paper(small, alignment=False).loss(), recommendation)

    alignment = 0
    for nodes in TRIPLES[:2]:
        shares = np.exp(cosines(paper.h_tilde(0)[nodes], paper.h_tilde(1)[nodes]) / TAU)
        alignment -= np.log(np.diag(shares) / shares.sum(axis=1)).mean()
    close(paper.loss(), recommendation + alignment)


def test_bpr_loss(small):
    paper = Paper(small, alignment=False, loss="bpr")
    users, positives, negatives = paper.encoded_triples()
    close(paper.loss(), -np.log(expit((users * positives).sum(1) - (users * negatives).sum(1))).mean())


def test_negatives_are_not_liked(paper):
    users = torch.arange(USERS).repeat(30)
    assert not paper.R[users, paper.network.unliked(users)].any()


def test_sparse_products_have_the_right_gradients():
    torch.manual_seed(0)
    graph = Graph.of(torch.randint(5, (12,)), torch.randint(4, (12,)), (6, 4))
    values, starts, ends = (torch.randn(shape).double().requires_grad_() for shape in (12, (6, 3), (4, 3)))
    assert torch.autograd.gradcheck(lambda v, x: propagate(graph.weighted(v), x), (values, ends))
    assert torch.autograd.gradcheck(lambda a, b: edge_products(graph.weighted(values.detach()), a, b), (starts, ends))


def test_long_rows_are_sampled_without_repeats():
    rows = torch.repeat_interleave(torch.tensor([3, 0, 50]))
    graph = Graph.of(rows, torch.arange(53), (3, 53))
    samples = np.array([dense(graph.take(torch.tensor([2, 1, 0]), most=7)) for _ in range(200)])
    assert samples.max() == 1
    assert (samples.sum(axis=2) == [7, 0, 3]).all()
    assert samples[:, 0, 3:].any(axis=0).all()


def test_graph_positions_reproduce_propagation(small):
    inputs, liked = small.inputs(), small.matrix()
    similar = Graph.of_neighbours(inputs.neighbours[:, :K], torch.ones(ITEMS, K))
    operator = position.item_operator(inputs.liked, similar)
    positions = position.graph_positions(operator, ITEMS, 2, torch.device("cpu")).numpy()

    liked = liked / np.sqrt(np.outer(liked.sum(1), liked.sum(0) + position.DEGREE_PRIOR))
    links = dense(similar) + dense(similar).T
    links = links / np.sqrt(np.outer(links.sum(1), links.sum(1))) + np.eye(ITEMS)
    twice = np.linalg.matrix_power(liked.T @ liked + position.SIMILARITY_WEIGHT * links, 2)
    np.testing.assert_allclose(positions @ positions.T, twice * ITEMS / np.trace(twice), atol=0.01)


def test_training_views_do_not_see_their_targets(small):
    torch.manual_seed(0)
    network = PrecomputedNetwork(small.inputs(), NetworkConfig(augmented_graph=False))
    assert len(network.views) == views.MOST_VIEWS
    for view in network.views:
        visible, cold = dense(view.histories), view.oversampling.numpy() > 0
        assert np.array_equal(visible + dense(view.targets), small.matrix())
        assert not view.items.positions[cold].any()
        visible[:, cold] = 0
        visible /= np.sqrt(np.outer(visible.sum(1).clip(1), visible.sum(0) + position.DEGREE_PRIOR))
        twice, positions = np.linalg.matrix_power(visible.T @ visible, 2), view.items.positions.float().numpy()
        np.testing.assert_allclose(positions @ positions.T, twice * len(twice) / np.trace(twice), atol=0.02)
