"""This module runs slurmctld, and gives the other containers their configuration and users."""

import json
import re
import shutil
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from .. import accounts, conf, controller, host, live
from ..cluster import rendered
from . import accounting, daemons, nodes, users
from .daemons import ETC, Daemon

_IN_FORCE = controller.STATE / "clustergen"
_NODES, _FIRST_PORT = "nodes", 7000
_CHANGING = "its definition changes once its jobs have ended"
_SECONDS_BETWEEN_LOOKS = 10
_SECONDS_BETWEEN_LOADS = 300

Files = dict[str, str]


def run() -> None:
    shutil.chown(controller.STATE, "slurm", "slurm")
    for folder in ("/scratch", "/datasets"):
        if not any(Path(folder).iterdir()):
            Path(folder).chmod(0o1777)
    _add_members()
    of_slurmdbd = f"{rendered('slurmdbd.conf')}PidFile=/tmp/slurmdbd.pid\n"
    host.store(accounting.CONF, of_slurmdbd.encode(), 0o600, "slurm")
    with daemons.start_munge() as munge, Daemon("slurmctld", "-D") as slurmctld:
        scheduler = _Scheduler(slurmctld)
        scheduler.start()
        while True:
            munge.require_running()
            slurmctld.require_running()
            try:
                scheduler.keep_up()
            except host.RefusalError as refusal:  # Another container may be restarting.
                host.say(f"error: {refusal.message}")
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            time.sleep(daemons.TICK)


class _Scheduler:
    def __init__(self, slurmctld: Daemon) -> None:
        self._slurmctld = slurmctld
        self._files = {name: host.read(_IN_FORCE / name) for name in controller.FILES}
        self._address = self._users = ""
        self._is_ready, self._is_settled = False, False
        self._next_look = self._next_load = 0.0

    def start(self) -> None:
        """Only slurmctld can tell what its queue uses, so at first nothing is taken away."""
        files = controller.composed(self._files, None)
        if not (ETC / "slurm.conf").exists():
            _write(files)  # sacctmgr reads it too.
        _await_slurmdbd()
        accounts.declare_qos()
        self._use(files)

    def keep_up(self) -> None:
        if _address_of_nodes() not in (self._address, ""):  # slurmctld looks it up only once.
            self._use(self._files)
        now = time.monotonic()
        if not self._is_settled and (now > self._next_look or not self._is_ready):
            self._is_settled, self._next_look = self._settle(), now + _SECONDS_BETWEEN_LOOKS
        users.synchronise()
        if users.digest() != self._users or now > self._next_load:
            self._load_accounts()
            self._next_load = now + _SECONDS_BETWEEN_LOADS
        if not self._is_ready and _all_have_registered():
            self._is_ready = True
            daemons.report_ready("every node has registered, and the accounts are loaded")

    def _use(self, files: Files) -> None:
        self._slurmctld.stop()
        daemons.wait_for("the nodes' container", _address_of_nodes)
        self._address = _address_of_nodes()
        _write(files)
        # slurmctld would drain a node that registered with its old hardware.
        daemons.wait_for("the nodes", lambda: host.read(nodes.FOLLOWED) == nodes.configuration())
        try:
            self._slurmctld.start(lambda: daemons.listens("localhost", 6817) and live.answers())
        except host.RefusalError:
            if self._files["slurm.conf"]:
                _write(self._files)
            raise
        self._files = files
        for name, text in files.items():
            host.store(_IN_FORCE / name, text.encode())

    def _settle(self) -> bool:
        """Drop the old nodes and partitions that no job uses. Return whether none is left."""
        wanted = rendered("slurm.conf")
        outdated = conf.outdated_nodes(self._files["slurm.conf"], wanted)
        states = live.states()
        live.put((name for name in outdated if not states[name].reason), "DRAIN", _CHANGING)
        if (files := controller.composed(self._files, live.jobs())) != self._files:
            self._use(files)
            self._users = ""  # A QoS that only an old partition named can now go.
        closed = {name for name, now in live.states().items() if now.reason.endswith(_CHANGING)}
        live.put(closed - conf.outdated_nodes(files["slurm.conf"], wanted), "RESUME")
        return files["slurm.conf"] == wanted

    def _load_accounts(self) -> None:
        _add_members()
        seen = users.digest()
        # Slurm cannot serve a user who had no uid in slurmdbd's container when they were added.
        daemons.wait_for("slurmdbd to learn of new users", lambda: users.are_known_in("slurmdbd"))
        host.comes_about(lambda: all(map(users.are_known_in, (_NODES, "login"))), 5)
        _let_root_use_each_qos()
        accounts.load(self._restart)
        host.changes.clear()
        host.store(users.LOADED, seen.encode())
        self._users = seen

    def _restart(self, service: str, _: Callable[[], bool]) -> None:
        if service == "slurmdbd":
            accounting.restart_slurmdbd()
            _await_slurmdbd()
        else:
            self._use(self._files)


def _await_slurmdbd() -> None:
    daemons.wait_for("slurmdbd", lambda: daemons.listens("slurmdbd", 6819) and accounts.answer())


def _address_of_nodes() -> str:
    with suppress(OSError):
        return socket.gethostbyname(_NODES)
    return ""


def _write(files: Files) -> None:
    """Write the files, with the nodes' container as each node's address, and a port for each."""
    ports = count(_FIRST_PORT)

    def placed(line: re.Match[str]) -> str:
        rest = re.sub(r" NodeAddr=\S+", "", line[2])
        return "".join(
            f"NodeName={name} NodeAddr={_NODES} Port={next(ports)}{rest}\n"
            for name in conf.expand(line[1])
        )

    slurm = re.sub(r"(?m)^NodeName=(\S+)( .*)\n", placed, files["slurm.conf"])
    for name, text in (files | {"slurm.conf": slurm}).items():
        host.store(ETC / name, text.encode(), controller.mode_of(name))


def _all_have_registered() -> bool:
    shown = host.run("scontrol", "--all", "--oneliner", "show", "nodes")
    return not re.search(r"SlurmdStartTime=None| State=\S*(UNKNOWN|NOT_RESPONDING)", shown)


def _add_members() -> None:
    wanted = json.loads(rendered("accounts.json"))
    with users.editing() as (people, groups):
        users.add_groups(people, groups, wanted["groups"])
        for member in wanted["members"].values():
            users.add(people, groups, member["logins"][0])
    host.store(users.GROUPS, "\n".join(wanted["groups"]).encode())
    users.synchronise()


def _let_root_use_each_qos() -> None:
    """Whoever tries a spec out is root at first, whom Slurm allows only `normal`."""
    wanted = json.loads(rendered("accounts.json"))
    qos = {*wanted["qos"], *(job.qos for job in live.jobs() if job.user == "root")}
    settings = (f"QOS={','.join(sorted(qos))}", f"DefaultQOS={wanted['default_qos']}")
    # sacctmgr fails when it has nothing to change.
    host.attempt("sacctmgr", "-i", "modify", "user", "where", "Name=root", "set", *settings)
