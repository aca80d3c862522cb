"""This module connects to the host that has Slurm's commands: through IAP, ssh or Compose."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from clustergen.clients import shell, ssh
from clustergen.clients.polling import poll
from clustergen.clients.process import Finished
from clustergen.clients.shell import Shell
from clustergen.clients.workspace import Workspace
from clustergen.errors import UserError
from clustergen.kinds.slurm.spec import SlurmCluster, SlurmMember, short_hostname
from clustergen.pipeline import ValidatedSpec
from clustergen.text import either, quoted
from clustergen.workloads.slurm import ssh_config

_NEW_KEY_SECONDS = 20  # OS Login can take this long to tell a VM of a key.
# A user's own defaults for Slurm's commands would change what they print, or what they submit.
_PRELUDE = r"""
unset $(env | sed -nE 's/^((SQUEUE|SACCT|SINFO|SBATCH|SCANCEL)_[A-Z_]*)=.*/\1/p') SLURM_JOB_ID
export TZ=UTC LC_ALL=C SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0
cd /
"""
# The user's own settings may ask for a terminal, a command or ports, which would all be in the way.
_SSH = (
    *("ssh", "-T", "-oRemoteCommand=none", "-oClearAllForwardings=yes", "-oLogLevel=ERROR"),
    *("-oConnectTimeout=60", "-oServerAliveInterval=30"),
)


class SlurmTarget(NamedTuple):
    workspace: Workspace
    validated: ValidatedSpec[SlurmCluster]
    member: str | None
    can_ask: bool  # ssh may then ask for a password, or about a host key.

    @property
    def cluster(self) -> SlurmCluster:
        return self.validated.spec

    def logins(self) -> list[str]:
        """Return the possible Linux names of `member`, who may be a Linux user instead."""
        cluster, name = self.cluster, self.member
        if name is None:
            return []
        if member := next((each for each in cluster.members if each.name == name), None):
            return cluster.logins(member)
        is_open = cluster.member_groups or not cluster.members
        if member_with(cluster, name) or (is_open and _is_linux_name(name)):
            return [name]
        known = either(each.name for each in cluster.members) or "a Linux user's name"
        raise UserError(f"there is no member {quoted(name)}", f"use {known}")


def _is_linux_name(name: str) -> bool:
    return name[:1].isalnum() and all(c.isalnum() or c in "._-@" for c in name)


def member_with(cluster: SlurmCluster, login: str) -> SlurmMember | None:
    return next((each for each in cluster.members if login in cluster.logins(each)), None)


def owner(cluster: SlurmCluster, login: str) -> str:
    """Return a Linux user's name in `members`, or else their Linux name."""
    member = member_with(cluster, login)
    return member.name if member else login


@dataclass(frozen=True)
class LoginHost:
    cluster: SlurmCluster
    shell: Shell
    user: str

    def attempt(self, *words: str) -> Finished:
        return self.shell.run(shlex.join(words))

    def run(self, *words: str) -> str:
        done, cluster = self.attempt(*words), self.cluster
        if done.status == 0:
            return done.stdout
        if cluster.on_google:
            hint = "`clustergen status` shows whether the cluster is ready"
        elif cluster.in_containers:
            hint = "`docker compose ps` shows whether slurmctld and slurmdbd are running"
        else:
            hint = "check that the host is set up, and that slurmctld and slurmdbd run on it"
        said = " ".join(done.stderr.split())[-600:] or f"its status was {done.status}"
        place = "the login container" if cluster.in_containers else cluster.login_name
        raise UserError(f"`{words[0]}` failed on {place}: {said}", hint)


@contextmanager
def connect(target: SlurmTarget, user: str = "", on_exit: str = "") -> Iterator[LoginHost]:
    """Open a shell, as another `user` if one is named. It runs `on_exit` however it ends."""
    cluster = target.cluster
    argv, hint, patience = _route(target, user)

    def explain(said: str) -> UserError:
        if user and "sudo" in said:
            message = f"cannot act as {user} on {cluster.login_name}: {said}"
            return UserError(message, "leave --member out; it needs sudo with no password")
        return UserError(f"cannot reach the cluster {cluster.common.name}: {said}", hint)

    traps = f"trap {shlex.quote(on_exit)} EXIT; trap exit HUP INT PIPE TERM" if on_exit else ""
    with closing(Shell(argv, target.workspace.folder, _PRELUDE + traps, explain)) as opened:
        yield LoginHost(cluster, opened, _who(opened, patience))


def _who(opened: Shell, patience: float) -> str:
    for _ in poll(patience):
        try:
            return opened.run("id -un").stdout.strip()
        except UserError as error:
            if "Permission denied (" not in (refusal := error).message:
                break
    raise refusal


def _route(target: SlurmTarget, user: str) -> tuple[Sequence[str], str, float]:
    """Return the command that opens a shell, the hint if it fails, and how long to retry."""
    cluster = target.cluster
    if cluster.in_containers:
        as_user = ("--user", user) if user else ()
        hint = "start it with `docker compose up --detach --wait` in the spec's folder"
        return ("docker", "compose", "exec", "-T", *as_user, "login", "sh"), hint, 0
    start = ("sudo", "-nH", "-u", user, "sh") if user else ("sh",)
    if short_hostname(shell.this_host()).lower() == cluster.login_name.lower():
        return start, "try again", 0
    options = (*_SSH, *(() if target.can_ask else ("-oBatchMode=yes",)))
    if not cluster.on_google:
        host = cluster.controller_address
        hint = f"make `ssh {host}` work; ~/.ssh/config can give it a user, a key or a jump host"
        return (*options, "--", host, shlex.join(start)), hint, 0
    entry = ssh_config.through_iap(cluster)
    is_known = ssh.is_saved(entry.name, entry.text)
    file = ssh.settings_file(entry.name) if is_known else ssh.save(entry.name, entry.text)
    hint = "check that gcloud's account is a member's, and that `clustergen status` says ready"
    argv = (*options, "-F", str(file), entry.host, shlex.join(start))
    return argv, hint, 0 if is_known else _NEW_KEY_SECONDS
