"""These rules of nftables keep Slurm's ports, and the controller's account, from others.

Each set of rules has a table of its own, so the host's own firewall stays as it is.
"""

import pwd
import socket
from pathlib import Path

from . import google, host, people

_LOCAL, _RULES = "clustergen-local-only.service", Path("/etc/slurm/local-only.nft")
# Slurm can bind only to every address or to that of the host's name, which is often public.
_LOCAL_CHAIN = """\
type filter hook input priority filter;
    iif != "lo" tcp dport { 6817-6819, 60001-63000 } ct state new reject with tcp reset"""
_LOCAL_UNIT = f"""\
[Unit]
Description=Only this host may connect to Slurm
Before=slurmctld.service slurmdbd.service slurmd.service
# That service empties every table when it starts or reloads.
After=nftables.service
PartOf=nftables.service
ReloadPropagatedFrom=nftables.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f {_RULES}
ExecReload=/usr/sbin/nft -f {_RULES}
ExecStop=-/usr/sbin/nft delete table inet clustergen_local
[Install]
WantedBy=multi-user.target nftables.service
"""
_SUDOERS, _CRONTABS = Path("/var/google-sudoers.d"), Path("/var/spool/cron/crontabs")


def _table(name: str, chain: str) -> str:
    """Return rules that replace the table in one step, whether it exists or not."""
    emptied = f"table inet {name}\ndelete table inet {name}\n"
    return emptied + (
        f"table inet {name} {{\n  chain rules {{\n    {chain}\n  }}\n}}\n" if chain else ""
    )


def keep_local(is_one_host: bool) -> None:
    """Refuse connections from other machines, for as long as the cluster is one host."""
    if is_one_host:
        host.install("nftables")
        host.write(_RULES, _table("clustergen_local", _LOCAL_CHAIN))
        host.keep_running(_LOCAL, _RULES, host.write_unit(_LOCAL, _LOCAL_UNIT))
    elif _RULES.exists():
        host.run("systemctl", "disable", "--now", _LOCAL)
        host.remove(_RULES)


def keep_people_from_the_account() -> None:
    """Cut people without sudo off from the metadata server, which hands out the controller's token.

    Members cannot log in to the controller, but may still have a session or a crontab there.
    """
    uids = {int(uid) for uid in host.attempt("ps", "-eo", "uid=").stdout.split()}
    uids.update(tab.stat().st_uid for tab in _CRONTABS.glob("*"))
    barred = sorted(user.pw_uid for user in people.with_uids(uids) if not _has_sudo(user))
    if barred:
        host.install("nftables")
    if host.is_installed("nftables"):
        name, _, port = google.METADATA.partition(":")
        server = f"ip daddr {socket.gethostbyname(name)} tcp dport {port or 80}"
        rule = f"meta skuid {{ {', '.join(map(str, barred))} }} {server} reject with tcp reset"
        chain = f"type filter hook output priority filter;\n    {rule}" if barred else ""
        rules = Path("/run/clustergen-account.nft")
        host.store(rules, _table("clustergen_account", chain).encode())
        host.run("nft", "-f", str(rules))


def _has_sudo(user: pwd.struct_passwd) -> bool:
    return (_SUDOERS / user.pw_name).exists() or "sudo" in people.groups_of(user)
