"""This module finds who can reach more under the new spec than under the old one."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network, collapse_addresses
from typing import NamedTuple

from clustergen.components.edits import Data, Edit, EditNotes
from clustergen.components.members import spec as members_spec
from clustergen.components.network import spec as network_spec
from clustergen.components.storage.spec import Nfs
from clustergen.pipeline import ValidatedSpec
from clustergen.text import either

_EVERYWHERE = "0.0.0.0/0"
_THROUGH_IAP = "SSH through Identity-Aware Proxy reaches {}, for anyone whom IAM allows"
# These keys of `metadata` decide who can log in. Each has the value that keeps people out.
_LOGINS = {
    "enable-oslogin": ("true", "SSH keys in metadata decide who can log in, and IAM does not"),
    "block-project-ssh-keys": ("true", "whoever has one of the project's SSH keys can log in"),
    "serial-port-enable": ("false", "the VMs' serial consoles can be reached from any address"),
    "ssh-keys": ("", "whoever holds one of those SSH keys can log in"),
}


class NewAccess(NamedTuple):
    path: str  # The key's path has no list positions.
    text: str
    item: str = ""  # The name of a member or a bucket narrows the path.

    def follows_from(self, edit: Edit) -> bool:
        keys = ".".join(step for step in edit.steps if isinstance(step, str))
        is_related = f"{self.path}.".startswith(f"{keys}.") or keys.startswith(f"{self.path}.")
        return is_related and self.item in ("", edit.item)


def compare(
    old: ValidatedSpec[object], new: ValidatedSpec[object], notes: EditNotes
) -> Iterator[NewAccess]:
    yield from _network(old.data, new.data, notes)
    yield from _logins(old.data, new.data)
    yield from _grants(old.data, new.data)
    yield from _members(old.data, new.data, notes)
    if notes.members_share_folders and new.data.get("members"):
        yield from _folders(old.file_server, new.file_server)


def _added_ranges(old: Iterable[str], new: Iterable[str]) -> list[str]:
    """Return the new ranges that hold an address which no old one does."""

    def parsed(ranges: Iterable[str]) -> list[IPv4Network]:
        return list(filter(None, (network_spec.parse_range(one, aligned=False) for one in ranges)))

    before = list(collapse_addresses(parsed(old)))
    return [str(one) for one in parsed(new) if not any(map(one.subnet_of, before))]


def _network(old: Data, new: Data, notes: EditNotes) -> Iterator[NewAccess]:
    was, now = (network_spec.build(data.get("network", {})) for data in (old, new))
    if added := _added_ranges(*(side.authorized_networks or [_EVERYWHERE] for side in (was, now))):
        sources = either(added, 4, "and")
        if _EVERYWHERE in added:
            sources = f"any address on the internet ({_EVERYWHERE})"
        text = f"anyone with valid Google credentials can reach the control plane from {sources}"
        yield NewAccess("network.authorized_networks", text)
    if was.private_nodes and not now.private_nodes:
        text = "the machines get public addresses, and only the firewall keeps the internet out"
        yield NewAccess("network.private_nodes", text)
    if now.existing and not was.existing:
        text = f"the machines share {now.existing.network} with others, under its firewall rules"
        yield NewAccess("network.existing", text)
    has_share = "nfs" in new or notes.always_has_share
    if has_share and now.existing and _added_ranges([was.nodes_cidr], [now.nodes_cidr]):
        yield NewAccess("network.nodes_cidr", f"the share is exported to all of {now.nodes_cidr}")


def _logins(old: Data, new: Data) -> Iterator[NewAccess]:
    if new.get("nfs", {}).get("ssh") and not old.get("nfs", {}).get("ssh"):
        yield NewAccess("nfs.ssh", _THROUGH_IAP.format("the file server"))
    if new.get("ssh") and not old.get("ssh"):
        yield NewAccess("ssh", _THROUGH_IAP.format("the VMs"))
    for key, (closed, text) in _LOGINS.items():
        was, now = (str(data.get("metadata", {}).get(key, closed)).lower() for data in (old, new))
        if now != closed and not set(now.splitlines()) <= set(was.splitlines()):
            yield NewAccess("metadata", text)


def _grants(old: Data, new: Data) -> Iterator[NewAccess]:
    had = {bucket["name"]: bucket.get("access", "read") for bucket in old.get("buckets", ())}
    for bucket in new.get("buckets", ()):
        name, access = bucket["name"], bucket.get("access", "read")
        if had.get(name) not in (access, "write"):
            verbs = "read, change and delete" if access == "write" else "read"
            yield NewAccess("buckets", f"every member's pods can {verbs} all of gs://{name}", name)
    if added := [one for one in new.get("registries", ()) if one not in old.get("registries", ())]:
        yield NewAccess(
            "registries", f"the nodes can pull every image of {either(added, 4, 'and')}"
        )
    was, now = (data.get("logs", "").removeprefix("gs://").split("/")[0] for data in (old, new))
    if now and now != was and "service_account" not in new:
        yield NewAccess("logs", f"the VMs can read, change and delete all of gs://{now}")
    if (account := new.get("service_account")) and account != old.get("service_account"):
        yield NewAccess("service_account", f"the machines get every role that {account} has")


def _members(old: Data, new: Data, notes: EditNotes) -> Iterator[NewAccess]:
    was, now = (members_spec.build(data.get("members", ())) for data in (old, new))
    if notes.open_without_members and not (was and now):  # The first member shuts others out.
        if was:
            text = "with no `members`, anyone who can log in can run jobs, with no per-member limit"
            yield NewAccess("members", text)
        return
    by_name = {member.name: member for member in was}
    logins = {given.get("name"): given.get("login") for given in old.get("members", ())}
    groups = {given.get("group") for given in old.get("members", ())}
    for member, given in zip(now, new.get("members", ()), strict=True):
        before, name = by_name.get(member.name), member.name
        if group := given.get("group"):
            if group not in groups:
                text = f"everyone in the Linux group {group} can run jobs"
                yield NewAccess("members", text, f"group {group}")
        elif before is None:
            yield NewAccess("members", f"{member.email or name} can run jobs, as {name}", name)
        elif before.account != member.account:
            yield NewAccess("members.email", f"{member.email} gets {name}'s jobs and files", name)
        if before and given.get("login") not in (None, logins.get(name)):
            yield NewAccess("members.login", f"the user {given['login']} can run jobs", name)
        if member.surreal and not (before and before.surreal):
            text = f"{name} can create namespaces, and load balancers that the internet can reach"
            yield NewAccess("members.surreal", text, name)


def _folders(old: Nfs | None, new: Nfs | None) -> Iterator[NewAccess]:
    if old is None or new is None:
        return
    was = {folder.name: folder.writable for folder in old.folders}
    for folder in new.folders:
        if folder.name not in was or folder.writable > was[folder.name]:
            verbs = "read, change and delete" if folder.writable else "read"
            yield NewAccess("nfs.folders", f"every member can {verbs} the files in {folder.name}")
