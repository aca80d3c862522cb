"""`clustergen secret` has only actions, each of which is a module here."""

from argparse import ArgumentParser

from clustergen.cli import flags


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_kubeconfig(parser)
