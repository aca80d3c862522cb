"""`clustergen kubeconfig` writes the cluster's own kubeconfig, and prints the line that uses it."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from typing import TypedDict

from clustergen.cli import cluster
from clustergen.cli.common import export_line
from clustergen.cli.report import Report, Result
from clustergen.workloads.connection import WrittenKubeconfig, write_kubeconfig


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--member", metavar="NAME", help="use this member's namespace (default: yours)")
    parser.set_defaults(kubeconfig=None)


def run(args: Namespace, report: Report) -> "KubeconfigExport":
    target = cluster.remembered(args, report) or cluster.target_in(
        *cluster.open_cluster(args, report), args, report
    )
    return KubeconfigExport(write_kubeconfig(target))


class KubeconfigJson(TypedDict):
    kubeconfig: str
    member: str | None


@dataclass(frozen=True)
class KubeconfigExport(Result):
    written: WrittenKubeconfig

    def as_json(self) -> KubeconfigJson:
        return {"kubeconfig": str(self.written.path.absolute()), "member": self.written.member}

    def show(self, report: Report) -> None:
        if self.written.note:
            report.note(f"Note: {self.written.note}")
        report.say(export_line(self.written.path))  # Users pass standard output to `eval`.
