import argparse
import os
import signal
import sys

from . import (
    admission,
    checks,
    cloud,
    controller,
    host,
    live,
    login,
    node,
    power,
    software,
    upgrades,
)
from .cluster import load

_ONLY_PACKAGES_FAILED = 3  # `clustergen apply` goes on to the nodes after this exit status.
_ON_GOOGLE = {
    "cloud-controller": cloud.keep_controller,
    "cloud-login": cloud.keep_login,
    "cloud-node": cloud.boot_node,
}
_FOR_SLURM = {"resume": power.resume, "suspend": power.suspend, "fail": power.fail}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    roles = parser.add_subparsers(dest="role", required=True)
    head = roles.add_parser("controller", prog="setup-controller.sh")
    worker = roles.add_parser("node", prog="setup-node.sh")
    for role in (head, worker):
        role.add_argument("--check", action="store_true", help="only check this host")
    worker.add_argument(
        "--munge-key", metavar="FILE", help="the controller's /etc/munge/munge.key; - for a pipe"
    )
    roles.add_parser("accounts", prog="load-accounts.sh")
    for name in (*_ON_GOOGLE, "leave", "watch"):
        roles.add_parser(name)
    roles.add_parser("admit").add_argument("uid", type=int, nargs="?")
    for name in _FOR_SLURM:
        roles.add_parser(name).add_argument("nodes")
    return parser.parse_args()


def _set_up_own_host(args: argparse.Namespace) -> None:
    cluster = load()
    if cluster.google:
        raise host.RefusalError(
            "this cluster is on Google Cloud, where its machines set themselves up",
            "run `clustergen apply`",
        )
    me = cluster.node_named(host.name())
    with host.alone():  # An interrupted `clustergen apply` may have left a set-up to finish.
        if args.role == "controller":
            checks.of_controller(cluster, me)
        else:
            me = checks.of_node(cluster, me)
            key = b"" if args.check and not args.munge_key else node.read_key(args.munge_key)
        if args.check:
            host.say("this host is as the spec says. Nothing was changed")
            return
        upgrades.hold(me)
        login.limit(cluster)
        lacking = None
        try:
            software.install(cluster)  # A job may start as soon as the node has joined.
        except software.PackageError as error:
            lacking = error
        if args.role == "controller":
            controller.set_up(cluster, me)
        elif me:
            node.set_up(cluster, me, key)
    if lacking:
        print(f"error: Slurm is set up, but {lacking}", file=sys.stderr)
        sys.exit(_ONLY_PACKAGES_FAILED)
    host.say("this host is set up" if host.changes else "nothing had to change")


def main() -> None:
    args = _arguments()
    # What slurmctld starts has no PATH, and inherits its blocked signals.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.environ.update(PATH=host.PATH, LC_ALL="C.UTF-8", DEBIAN_FRONTEND="noninteractive")
    os.environ["NEEDRESTART_SUSPEND"] = "1"  # After an install it would restart this, and slurmd.
    os.umask(0o022)
    if args.role in _FOR_SLURM:
        _FOR_SLURM[args.role](load(), args.nodes)
        return
    if os.getuid() != 0:
        raise host.RefusalError("this needs root", "run it with sudo")
    if args.role in _ON_GOOGLE:
        _ON_GOOGLE[args.role](load())
    elif args.role == "admit":
        admission.admit(args.uid)
    elif args.role == "leave":
        power.leave(host.name())
    elif args.role == "watch":
        power.stop_if_orphaned()
    elif args.role == "accounts":
        if not live.is_up():
            raise host.RefusalError(
                "no slurmctld is running here", "run `clustergen apply`, or setup-controller.sh"
            )
        with host.alone():
            admission.set_up(load())
        host.say("the accounts are loaded" if host.changes else "nothing had to change")
    else:
        _set_up_own_host(args)


if __name__ == "__main__":
    try:
        main()
    except host.RefusalError as refusal:
        sys.exit(f"error: {refusal}")
    except OSError as error:
        sys.exit(f"error: {error}\n  hint: fix the error above, then run this again")
    except KeyboardInterrupt:
        print("\nInterrupted. Run this again to finish.", file=sys.stderr)
        sys.exit(130)
