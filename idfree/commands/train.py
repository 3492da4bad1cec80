import argparse

from idfree.commands.options import add_training_options, load_dataset
from idfree.commands.store_option import add_store_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_store_options(parser)
    parser.add_argument("--no-activate", action="store_true", help="write the version, but keep serving the active one")
    add_training_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from model.versions import publish, training_lock

    with training_lock(arguments.models):
        dataset, config = load_dataset(arguments, whole_store=True)
        # Only now, so that wrong input is refused without waiting for torch.
        from training.pipeline import train

        bundle = train(dataset, config)
        version = publish(bundle, arguments.models, activate=not arguments.no_activate)
    validation = bundle.manifest.validation
    if validation["results"]:
        recalls = ", ".join(f"{name} {figures['recall@20']:.3f}" for name, figures in validation["results"].items())
        print(f"Recall@20 on {validation['users']:,} held-out users: {recalls}")
    print(f"Version {version} is {'written' if arguments.no_activate else 'active'} in {arguments.models}")
