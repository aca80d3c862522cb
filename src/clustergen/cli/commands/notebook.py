"""`clustergen notebook` runs JupyterLab on a node, and gives a link to it on this computer."""

from argparse import ArgumentParser, Namespace

from clustergen.cli import cluster, job_flags, sessions
from clustergen.cli.report import Report, Result


def add_arguments(parser: ArgumentParser) -> None:
    sessions.add_arguments(parser, is_web=True)


def run(args: Namespace, report: Report) -> Result:
    request = job_flags.request(args, ())._replace(session=sessions.settings(args, "notebook"))
    return sessions.serve(request, cluster.target(args, report), args, report)
