"""slurmctld, with a configuration that changes without the loss of a job."""

from collections.abc import Callable
from pathlib import Path

from . import accounts, admission, conf, database, firewall, host, live, node, state_space
from .cluster import Cluster, Node, rendered

STATE = Path("/var/lib/slurm/slurmctld")

_ETC = Path("/etc/slurm")
FILES = ("slurm.conf", "gres.conf", "cgroup.conf", "job_submit.lua", "epilog.sh", "task_epilog.py")
_IN_FORCE = STATE / "clustergen"  # beside the queue, which can outlast this host
_CHANGING = "its definition changes once its jobs have ended"


def mode_of(name: str) -> int:
    """Return the permissions of one of FILES. Slurm runs the epilogs among them."""
    return 0o755 if name.endswith((".sh", ".py")) else 0o644


def is_ours() -> bool:
    return _IN_FORCE.exists()


def install() -> None:
    host.install("munge", "slurmctld", "slurmdbd", "slurm-client")
    database.install()


def set_up(
    cluster: Cluster, me: Node | None, at_start: Callable[[], object] = lambda: None
) -> None:
    if not cluster.google:
        firewall.keep_local(cluster.is_one_host)
    install()
    if not cluster.google:
        state_space.reserve()
    if not node.KEY.exists():
        host.run("mungekey", "--create", f"--keyfile={node.KEY}")
    node.use_key(node.KEY.read_bytes())
    if not is_ours() and any(STATE.iterdir()):
        host.say(f"slurmctld has run here before; of its state, {host.back_up(STATE)}")
    was_up = is_ours() and live.is_up()
    in_force = {name: host.read(_IN_FORCE / name) for name in FILES}
    if not was_up:
        in_force = composed(in_force, None)
        _write(in_force)  # the clients read it too
    database.set_up()
    host.await_service("slurmdbd", accounts.answer)
    accounts.declare_qos()
    if not was_up:  # only slurmctld can tell what is in the queue
        _start(in_force)
        at_start()
    _change(cluster, in_force)
    admission.set_up(cluster)
    if me:
        node.start(cluster, me)


def composed(old: dict[str, str], jobs: list[live.Job] | None) -> dict[str, str]:
    """With no list of jobs, anything may be in use."""
    new = {name: rendered(name) for name in FILES}
    nodes = conf.outdated_nodes(old["slurm.conf"], new["slurm.conf"])
    partitions = set(conf.partitions(old["slurm.conf"])) - set(conf.partitions(new["slurm.conf"]))
    if jobs is not None:
        nodes &= {name for job in jobs for name in job.nodes}
        partitions &= {name for job in jobs for name in job.partitions}
    for name in ("slurm.conf", "gres.conf"):
        new[name] = conf.with_old_nodes(new[name], old[name], nodes)
    new["slurm.conf"] = conf.with_old_partitions(new["slurm.conf"], old["slurm.conf"], partitions)
    return new


def _change(cluster: Cluster, old: dict[str, str]) -> None:
    wanted = rendered("slurm.conf")
    outdated = conf.outdated_nodes(old["slurm.conf"], wanted)
    going = set(conf.partitions(old["slurm.conf"])) - set(conf.partitions(wanted))
    # Closed first, so that no job slips in between the look at the queue and the restart.
    for name in going:
        host.attempt("scontrol", "update", f"PartitionName={name}", "State=DRAIN")
    before = {name: state for name, state in live.states().items() if name in outdated}
    live.put((name for name in before if not before[name].reason), "DRAIN", _CHANGING)
    new = composed(old, live.jobs())
    waiting = conf.outdated_nodes(new["slurm.conf"], wanted)
    try:
        _start(new)
    except host.RefusalError:
        host.say("going back to the configuration that worked")
        _start(old)
        raise
    closed = (name for name, now in live.states().items() if now.reason == live.MARK + _CHANGING)
    free = set(closed) - waiting
    if cluster.google:  # a VM that is on still has the old hardware
        live.put(
            (name for name in free if name in before and not before[name].is_off),
            "POWER_DOWN_FORCE",
        )
    live.put(free, "RESUME")
    kept = sorted(waiting | (going & set(conf.partitions(new["slurm.conf"]))))
    if kept and not cluster.google:
        host.say(
            f"note: jobs still use {', '.join(kept)} as before. No new job goes there until they "
            "have ended, and you have run this again"
        )


def _write(files: dict[str, str]) -> None:
    for name, text in files.items():
        host.write(_ETC / name, text, mode_of(name))


def _start(files: dict[str, str]) -> None:
    _write(files)
    if host.keep_running("slurmctld", *(_ETC / name for name in FILES)):
        host.await_service("slurmctld", live.answers)
        host.attempt("scontrol", "reconfigure")  # which sends the files to the nodes
        host.await_service("slurmctld", live.answers)
    for name, text in files.items():
        if host.read(_IN_FORCE / name) != text:
            host.store(_IN_FORCE / name, text.encode())
