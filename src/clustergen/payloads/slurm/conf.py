"""Slurm's notation, and a new configuration that keeps what jobs still use of the old one.

slurmctld kills a job whose partition, node or GPUs it no longer finds when it starts.
"""

import re
from collections.abc import Collection, Iterator

_KEPT = "# No longer as the spec has it, and kept until its jobs have ended:"
_LIMITS = ("MaxTime", "DefMemPerCPU", "MaxCPUsPerNode", "TRESBillingWeights")


def expand(hostlist: str) -> list[str]:
    names = []
    for start, ranges, end in re.findall(r"([^,\[]+)(?:\[([^\]]*)\]([^,]*))?", hostlist):
        for span in ranges.split(",") if ranges else ():
            first, _, last = span.partition("-")
            numbers = range(int(first), int(last or first) + 1)
            names += [f"{start}{number:0{len(first)}}{end}" for number in numbers]
        names += [] if ranges else [start]
    return names


def setting(text: str, key: str) -> str:
    found = re.search(rf"(?im)^\s*{key}\s*=\s*(\S*)", text)
    return found[1] if found else ""


def _lines(text: str, key: str) -> Iterator[tuple[str, str]]:
    """What each line that starts with the key names, and the rest of it."""
    return ((found[1], found[2]) for found in re.finditer(rf"(?m)^{key}=(\S+) (.*)", text))


def nodes(text: str) -> dict[str, str]:
    return {name: rest for names, rest in _lines(text, "NodeName") for name in expand(names)}


def partitions(text: str) -> dict[str, str]:
    return dict(_lines(text, "PartitionName"))


def outdated_nodes(old: str, new: str) -> set[str]:
    """Those that have gone, or have other hardware. A label can change under a job."""
    was, now = (nodes(re.sub(r" (Features|Weight)=\S+", "", text)) for text in (old, new))
    return {name for name in was if now.get(name) != was[name]}


def with_old_nodes(new: str, old: str, kept: Collection[str]) -> str:
    """For slurm.conf and for gres.conf."""

    def without_them(line: re.Match[str]) -> str:
        names = expand(line[1])
        others = [name for name in names if name not in kept]
        if others == names:
            return line[0]
        return f"NodeName={','.join(others)} {line[2]}\n" if others else ""

    lines = [f"NodeName={name} {rest}" for name, rest in nodes(old).items() if name in kept]
    return _with(re.sub(r"(?m)^NodeName=(\S+) (.*)\n", without_them, new), lines)


def with_old_partitions(new: str, old: str, kept: Collection[str]) -> str:
    """Their jobs can still start, and they take no more."""
    known, lines = nodes(new), []
    for name, rest in partitions(old).items():
        if name in kept:
            keys = dict(pair.split("=", 1) for pair in rest.split())
            members = ",".join(node for node in expand(keys["Nodes"].strip('"')) if node in known)
            limits = (f"{key}={keys[key]}" for key in _LIMITS if key in keys)
            lines.append(f'PartitionName={name} Nodes="{members}" {" ".join(limits)} State=DRAIN')
    return _with(new, lines)


def _with(text: str, lines: list[str]) -> str:
    return "\n".join([text, _KEPT, *lines, ""]) if lines else text
