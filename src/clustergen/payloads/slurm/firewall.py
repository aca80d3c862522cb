"""These rules of nftables keep Slurm's ports, and the controller's account, from others.

Each rule has a table of its own, so the host's own firewall stays as it is.
"""

import socket
from pathlib import Path

from . import google, host, people

# Slurm can bind only to every address or to that of the host's name, which is often public.
_LOCAL = 'iif != "lo" tcp dport { 6817-6819, 60001-63000 } ct state new'
# The first two lines make nft replace the table in one step, whether it exists or not.
_TABLE = """\
table inet {table}
delete table inet {table}
table inet {table} {{
  chain rules {{
    type filter hook {hook} priority filter;
    {match} reject with tcp reset
  }}
}}
"""
_UNIT = """\
[Unit]
Before=slurmctld.service slurmdbd.service slurmd.service
Before=systemd-user-sessions.service cron.service atd.service
# That service empties every table when it starts or reloads.
After=nftables.service
PartOf=nftables.service
ReloadPropagatedFrom=nftables.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f {rules}
ExecReload=/usr/sbin/nft -f {rules}
[Install]
WantedBy=multi-user.target nftables.service
"""
_SUDOERS, _SCHEDULED = Path("/var/google-sudoers.d"), Path("/var/spool/cron")


def _reject(name: str, hook: str, match: str) -> None:
    """Reject these connections from each boot on. With no `match`, stop doing so."""
    table, rules = f"clustergen_{name}", Path(f"/etc/clustergen/{name}.nft")
    unit = f"clustergen-firewall-{name}.service"
    if match:
        host.install("nftables")
        host.write(rules, _TABLE.format(table=table, hook=hook, match=match))
        host.keep_running(unit, rules, host.write_unit(unit, _UNIT.format(rules=rules)))
    elif rules.exists():
        host.run("systemctl", "disable", "--now", unit)
        host.attempt("nft", "delete", "table", "inet", table)
        host.remove(rules)


def keep_local(is_one_host: bool) -> None:
    """Refuse connections from other machines, for as long as the cluster is one host."""
    _reject("local", "input", _LOCAL if is_one_host else "")


def keep_people_from_the_account() -> None:
    """Cut people without sudo off from the metadata server, which hands out the controller's token.

    Members cannot log in to the controller, but may still have a session or a crontab there.
    """
    uids = {int(uid) for uid in host.attempt("ps", "-eo", "uid=").stdout.split()}
    uids.update(job.stat().st_uid for job in _SCHEDULED.glob("*/*"))
    barred = sorted(user.pw_uid for user in people.with_uids(uids) if not _has_sudo(user))
    name, _, port = google.METADATA.partition(":")
    server = f"ip daddr {socket.gethostbyname(name)} tcp dport {port or 80}"
    match = f"meta skuid {{ {', '.join(map(str, barred))} }} {server}"
    _reject("account", "output", match if barred else "")


def _has_sudo(user: people.User) -> bool:
    return (_SUDOERS / user.pw_name).exists() or "sudo" in people.groups_of(user)
