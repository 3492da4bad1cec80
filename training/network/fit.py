"""Train the network, and export what serving needs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from model.arrays import Array, Features, Floats, Ints
from model.devices import resolve_device
from model.errors import InputError
from model.placement import NEIGHBOUR_WEIGHTS
from training.network.base import Inputs, Network, to_numpy
from training.network.config import NetworkConfig
from training.network.full import FullNetwork
from training.network.graph import Graph
from training.network.peers import agreed, average_gradients, rank_and_size
from training.network.precomputed import PrecomputedNetwork
from training.network.validation import Validation


@dataclass
class Encodings:
    """A user's vector is `fold_in[history].sum(0) / sqrt(len(history))`; scores are inner products with `items`."""

    items: Floats
    fold_in: Floats
    # With full propagation only, where folding in is an approximation.
    users: Floats | None
    placement: dict[str, Array]
    # What carries over to another catalogue.
    weights: dict[str, Array]
    curve: list[dict[str, float]]
    best_epoch: int


def fit_network(
    user: Ints,
    item: Ints,
    users: int,
    features: Features,
    neighbours: Ints,
    similarities: Floats,
    config: NetworkConfig,
    validation: tuple[Ints, Ints] | None = None,
    epochs: int | None = None,
    weights: dict[str, Array] | None = None,
) -> Encodings:
    """Fit on distinct liked pairs, given each item's content neighbours, best first.

    Runs `epochs` (by default `config.max_epochs`), or stops sooner on the `validation` pairs. `weights` from an
    earlier fit are the starting point, so with `epochs=0` they are applied to this catalogue untrained.
    """
    device = resolve_device(config.device)
    shape = (max(users, 1), len(neighbours))

    def pairs(user: Ints, item: Ints) -> Graph:
        return Graph.of(torch.tensor(user, device=device), torch.tensor(item, device=device), shape)

    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(config.seed)
        tables = (
            torch.tensor(table[:, : len(NEIGHBOUR_WEIGHTS)], device=device) for table in (neighbours, similarities)
        )
        inputs = Inputs(pairs(user, item), _chosen(features, config.modality), *tables)
        network = (FullNetwork if config.propagation == "full" else PrecomputedNetwork)(inputs, config)
        if weights is None:
            network.fit_reductions()
        else:
            _load(network, weights)
        for tensor in network.state_dict().values():
            agreed(tensor)
        held_out = Validation(inputs.liked, pairs(*validation)) if validation and len(validation[0]) else None
        curve, best_epoch = _train(network, config.max_epochs if epochs is None else epochs, held_out)
        network.finish_training()
        with torch.no_grad():
            vectors = network.encode()
            placement = network.placement(vectors)
    if not all(table.isfinite().all() for table in vectors if table is not None):
        raise InputError("the network's training diverged: lower learning_rate, or raise tau")
    stored = None if vectors.users is None else to_numpy(vectors.users)[:users]
    items, fold_in = to_numpy(vectors.items), to_numpy(vectors.fold_in)
    return Encodings(items, fold_in, stored, placement, network.portable_weights(), curve, best_epoch)


def _chosen(features: Features, modality: str | None) -> Features:
    if modality is not None and modality not in features:
        raise InputError(f"modality={modality}: the items have {', '.join(features) or 'no features'}")
    names = sorted(features, key=lambda name: (name != "text", name))
    return {name: features[name] for name in names if modality in (None, name)}


def _load(network: Network, weights: dict[str, Array]) -> None:
    own = network.portable_weights()
    theirs, ours = (", ".join(each["modalities"]) or "no features" for each in (weights, own))
    if theirs != ours:
        raise InputError(f"the weights were trained on {theirs}, and these items have {ours}")
    if any(name not in weights or weights[name].shape != own[name].shape for name in own):
        raise InputError("the weights were trained with another recipe, width, position or size of features")
    network.load_state_dict({name: torch.tensor(weights[name]) for name in own if name != "modalities"}, strict=False)


def _train(network: Network, epochs: int, validation: Validation | None) -> tuple[list[dict[str, float]], int]:
    """Leave the network with the weights of the epoch that this returns, after the curve."""
    if not epochs or not network.steps():
        return [], 0
    rank, processes = rank_and_size()
    if rank:
        torch.manual_seed(network.config.seed + (rank << 16))
    optimiser, parameters = network.optimiser(), [each for each in network.parameters() if each.requires_grad]
    averaged = [parameter.detach().clone() for parameter in parameters]
    curve: list[dict[str, float]] = []
    best, best_epoch, step = averaged, 0, 0
    with tqdm(total=epochs * network.steps(), desc="Network", unit="step", delay=1, leave=False) as progress:
        for epoch in range(1, epochs + 1):
            start, total = time.perf_counter(), torch.zeros((), device=network.device)
            for loss in _in_precision(network, network.losses(1 / processes)):
                optimiser.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                average_gradients(parameters)
                optimiser.step()
                for mean, parameter in zip(averaged, parameters, strict=True):
                    mean.lerp_(parameter.detach(), max(1 - network.averaging, 3 / (3 + step)))
                total, step = total + loss.detach(), step + 1
                progress.update()
            curve.append(
                {"epoch": epoch, "loss": total.item() / network.steps(), "seconds": time.perf_counter() - start}
            )
            if validation:
                _swap(parameters, averaged)
                with torch.no_grad(), _precision(network):
                    curve[-1]["recall@20"], holds_up = validation.check(network.encode())
                _swap(parameters, averaged)
            if not validation or agreed(torch.tensor(int(holds_up))):
                best, best_epoch = [mean.clone() for mean in averaged], epoch
            if epoch - best_epoch >= network.config.patience:
                break
    _swap(parameters, best)
    return curve, best_epoch


def _swap(parameters: list[torch.nn.Parameter], others: list[Tensor]) -> None:
    for number, parameter in enumerate(parameters):
        parameter.data, others[number] = others[number], parameter.data


def _precision(network: Network) -> torch.autocast:
    if network.device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(network.device.type, torch.bfloat16, enabled=native and network.config.mixed_precision)


def _in_precision(network: Network, losses: Iterator[Tensor]) -> Iterator[Tensor]:
    """Compute each loss under autocast, and hand it over outside."""
    while True:
        with _precision(network):
            loss = next(losses, None)
        if loss is None:
            return
        yield loss
