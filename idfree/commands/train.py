import argparse
import os
from typing import TYPE_CHECKING

from idfree.commands.options import add_training_options, load_dataset
from idfree.commands.store_option import add_store_options

if TYPE_CHECKING:
    from model.bundle import Bundle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    parser.add_argument("--no-activate", action="store_true", help="write the version, but keep serving the active one")
    add_training_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if "WORLD_SIZE" not in os.environ:
        _train_and_publish(arguments)
        return
    from training.network.peers import process_group

    with process_group() as rank:
        (_train if rank else _train_and_publish)(arguments)


def _train(arguments: argparse.Namespace) -> "Bundle":
    dataset, config = load_dataset(arguments, whole_store=True)
    # Only now, so that wrong input is refused without waiting for torch.
    from training.pipeline import train

    return train(dataset, config)


def _train_and_publish(arguments: argparse.Namespace) -> None:
    from model.versions import publish, training_lock

    with training_lock(arguments.models):
        bundle = _train(arguments)
        version = publish(bundle, arguments.models, activate=not arguments.no_activate)
    validation = bundle.manifest.validation
    if validation["results"]:
        recalls = ", ".join(f"{name} {figures['recall@20']:.3f}" for name, figures in validation["results"].items())
        print(f"Recall@20 on {validation['users']:,} held-out users: {recalls}")
    print(f"Version {version} is {'written' if arguments.no_activate else 'active'} in {arguments.models}")
