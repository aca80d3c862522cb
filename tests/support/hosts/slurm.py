"""Real Slurm on test hosts: what they need changed in slurm.conf, and its commands."""

import os
import re
import time

from support import slurm
from support.hosts.host import Host

RELEASE = os.environ.get("SLURM_RELEASE", "bookworm")
# The hosts have no cgroup controllers, and not the hardware that they claim. The rest is timers.
CHANGED = {
    "ProctrackType": "proctrack/linuxproc",
    "TaskPlugin": "task/none",
    "JobAcctGatherType": "jobacct_gather/none",
    "SlurmdParameters": "config_overrides",
    "AuthInfo": "cred_expire=5",
    "KillWait": "2",
    "SchedulerParameters": "sched_interval=1,bf_interval=1,batch_sched_delay=0",
}


def for_the_rig(name, text, **timers):
    """A file of slurm/, by its name there or in a VM's metadata."""
    if re.search("cgroup.conf$", name):
        return f"{text}CgroupPlugin=cgroup/v1\n"  # which asks for nothing until it is used
    return _changed(text, timers) if re.search("slurm.conf$", name) else text


def _changed(conf, timers):
    if "State=CLOUD" in conf and RELEASE == "bookworm":  # Later releases do this by themselves.
        conf = conf.replace("SlurmctldParameters=", "SlurmctldParameters=cloud_reg_addrs,")
        conf += "CommunicationParameters=NoAddrCache\nPrivateData=cloud\n"
    for key, value in (CHANGED | timers).items():
        kept = r"\1," if key == "SchedulerParameters" else ""
        conf, found = re.subn(f"(?m)^{key}=(.*)", f"{key}={kept}{value}", conf)
        conf += "" if found else f"{key}={value}\n"
    return conf


def becomes(read, wanted, seconds=120):
    deadline = time.monotonic() + seconds
    while (found := read()) != wanted:
        assert time.monotonic() < deadline, f"it is still {found!r}, not {wanted!r}"
        time.sleep(0.25)


def place(host, files, **timers):
    """Put the files of slurm/ where root's copy of that folder would be."""
    for name, text in files.items():
        host.write(f"root/{name}", for_the_rig(name, text, **timers))


def controller_alone(lan, spec, users):
    """Return a controller with a Google cluster's configuration, whose nodes boot for ever.

    That is enough to see where Slurm places a job, and what it gives the job.
    """
    name, files = f"{spec['name']}-controller", slurm.files(spec)
    head = Host(lan, name).boot()
    head.know(name, re.search(r"AccountingStorageHost=(.+)", files["slurm/slurm.conf"])[1])
    add_users(head, users)
    own = slurm.files(slurm.OWN, name=spec["name"], controller={"host": name})
    place(head, own | {key: files[key] for key in own if key.endswith((".lua", "accounts.json"))})
    programs = dict.fromkeys(("ResumeProgram", "SuspendProgram", "ResumeFailProgram"), "/bin/true")
    for key in ("slurm/slurm.conf", "slurm/gres.conf"):
        head.write(f"root/{key}", for_the_rig(key, files[key], **programs))
    head.run("sh", "slurm/setup-controller.sh")
    return head


def add_users(host, names):
    for uid, name in enumerate(names, start=2000):
        host.run("useradd", "--create-home", "--shell=/bin/bash", f"--uid={uid}", name)


class Queue:
    """As it is seen from a host that people log in to."""

    def __init__(self, host):
        self.host = host

    def submit(self, user, *flags, script="sleep 600"):
        return self.host.run("sbatch", "--parsable", *flags, f"--wrap={script}", user=user).strip()

    def refusal(self, user, *flags):
        done = self.host.attempt("sbatch", *flags, "--wrap=true", user=user)
        assert done.returncode != 0, done.said
        return done.said

    def state(self, job):
        """With the reason, if it waits for one."""
        shown = self.host.run("squeue", "-h", "--states=all", f"--jobs={job}", "--format=%T %r")
        return shown.strip().removesuffix(" None")

    def awaits(self, job, state):
        becomes(lambda: self.state(job), state)

    def output(self, user, job):
        return self.host.attempt("cat", f"slurm-{job}.out", user=user).stdout.decode()

    def history(self, job, columns="State"):
        listed = self.host.run(
            "sacct", "-nPXD", "--allusers", f"--jobs={job}", f"--format={columns}"
        )
        return listed.splitlines()

    def cancel(self, *jobs):
        self.host.run("scancel", *jobs)
        becomes(lambda: self.host.run("squeue", "-h", f"--jobs={','.join(jobs)}"), "")

    def node(self, name):
        return self.host.run("sinfo", "-hN", f"--nodes={name}", "--format=%t").split()[0]
