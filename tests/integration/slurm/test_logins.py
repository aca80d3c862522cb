"""People come to a host through real sshd, logind, cron and at, and Slurm runs their jobs there."""

import pytest

from support import slurm
from support.hosts import Host
from support.hosts.slurm import Queue, add_users, becomes, for_the_rig

P100 = "Tesla P100-PCIE-16GB"
SET_UP = "sudo sh /srv/slurm/setup-controller.sh"
CAN_OPEN = "test -r /dev/nvidia0 && echo GPU || echo none"
LIMITS = {"CPUQuotaPerSecUSec=2s", f"MemoryMax={2**29}", "TasksMax=4096", "DevicePolicy=closed"}
HOG = "python3 -c 'held = b\"x\" * 2**29; print(flush=True); input()'"
# A test host's GPUs cannot be opened, so this holds another device with such a name.
ON_A_GPU = "exec 3</dev/nvidiactl; echo; read _"


def copy_files(host, **login):
    for name, text in slurm.files(slurm.OWN, login={"memory_gb": 0.5} | login).items():
        host.write(f"srv/{name}", for_the_rig(name, text))


@pytest.fixture
def latte(lan, laptop):
    host = Host(lan, "latte", cpus=8, memory_gb=32, gpus=[P100] * 2).boot()
    add_users(host, ["ada", "hog", "trainer", "idler"])
    host.run("mknod", "-m666", "/dev/nvidiactl", "c", "1", "3")
    laptop.reach(host)
    copy_files(host)
    return host


def limits(host, user):
    keys = ",".join(limit.partition("=")[0] for limit in LIMITS)
    uid = host.run("id", "-u", user).strip()
    return set(host.run("systemctl", "show", f"--property={keys}", f"user-{uid}.slice").split())


def has_logged_out(host, user):
    folder = f"/run/user/{host.run('id', '-u', user).strip()}"
    becomes(lambda: host.attempt("test", "-e", folder).returncode, 1)


def check_that_running_work_is_spared(latte, laptop):
    commands = {"hog": HOG, "trainer": f"{ON_A_GPU}; {CAN_OPEN}", "idler": f"echo; cat; {CAN_OPEN}"}
    sessions = {user: laptop.start(latte, user, command) for user, command in commands.items()}
    for session in sessions.values():
        assert session.stdout.readline() == "\n"

    said = laptop.ssh(latte, "admin", SET_UP)

    assert "hog has work running outside jobs, so their limit on memory starts" in said
    assert "trainer has work running outside jobs, so their limit on GPUs starts" in said
    assert limits(latte, "hog") - LIMITS == {"MemoryMax=infinity"}
    assert limits(latte, "idler") == LIMITS
    last_words = {user: session.communicate("\n")[0].strip() for user, session in sessions.items()}
    assert last_words == {"hog": "", "trainer": "GPU", "idler": "none"}
    for user in ("hog", "trainer"):
        has_logged_out(latte, user)
        assert laptop.ssh(latte, user, CAN_OPEN) == "none\n"
        assert limits(latte, user) == LIMITS


def check_that_only_jobs_and_the_system_have_the_gpus(latte, laptop):
    assert laptop.ssh(latte, "ada", CAN_OPEN) == "none\n"
    assert laptop.ssh(latte, "ada", f"srun --gres=gpu:1 sh -c '{CAN_OPEN}'") == "GPU\n"
    assert laptop.ssh(latte, "ada", f"systemd-run --user -q --scope sh -c '{CAN_OPEN}'") == "none\n"
    latte.run("useradd", "--system", "--create-home", "monitor")
    latte.run("systemctl", "daemon-reload")  # A package that adds a user does so too.
    for user in ("root", "monitor"):
        assert laptop.ssh(latte, user, CAN_OPEN) == "GPU\n"
        assert not limits(latte, user) & LIMITS

    # These numbers are a disk's, fuse's, an NVMe controller's and nvidia-uvm's. None is opened.
    devices = {"disk": "b 8 0", "fuse": "c 10 229", "nvme0": "c 509 0", "nvidia-uvm": "c 508 0"}
    for name, numbers in devices.items():
        latte.run("mknod", f"/dev/{name}", *numbers.split())
    probe = f"for name in {' '.join(devices)}; do sudo test -r /dev/$name && echo $name; done; :"
    assert laptop.ssh(latte, "admin", probe).split() == ["disk", "fuse", "nvme0"]
    assert laptop.ssh(latte, "admin", SET_UP) == "nothing had to change\n"


def check_that_cron_and_at_are_no_way_round(latte, laptop):
    for user in ("ada", "root"):
        latte.run("crontab", "-u", user, "-", given=f"@reboot ({CAN_OPEN}) >cron\n".encode())
    laptop.ssh(latte, "ada", f"echo '({CAN_OPEN}) >at' | at now")
    latte.run("systemctl", "start", "cron", "atd")
    files = ("/home/ada/cron", "/home/ada/at", "/root/cron")
    becomes(lambda: latte.attempt("cat", *files).said.split(), ["none", "none", "GPU"], 30)


def check_that_a_logout_keeps_a_jobs_shared_memory(latte, laptop):
    job = Queue(latte).submit("ada", script="echo batch >/dev/shm/own; sleep 600")
    laptop.ssh(latte, "ada", "until test -s /dev/shm/own; do sleep 0.1; done")
    has_logged_out(latte, "ada")
    becomes(lambda: "ada" in latte.run("loginctl", "list-users"), False)
    assert (latte.read("/dev/shm/own"), Queue(latte).state(job)) == ("batch\n", "RUNNING")


def test_people_are_limited_outside_jobs(latte, laptop):
    """The steps share one test, because Slurm is slow to set up."""
    latte.write("etc/systemd/logind.conf", "[Login]\nUserStopDelaySec=0\n")
    latte.run("systemctl", "restart", "systemd-logind")
    check_that_running_work_is_spared(latte, laptop)
    check_that_only_jobs_and_the_system_have_the_gpus(latte, laptop)
    check_that_cron_and_at_are_no_way_round(latte, laptop)
    check_that_a_logout_keeps_a_jobs_shared_memory(latte, laptop)

    copy_files(latte, hide_gpus=False, cpus=0.25)
    laptop.ssh(latte, "admin", SET_UP)
    assert laptop.ssh(latte, "ada", CAN_OPEN) == "GPU\n"
    assert "CPUQuotaPerSecUSec=250ms" in limits(latte, "ada")


def test_a_host_whose_desktop_runs_on_the_gpus_is_refused(latte):
    latte.run("cp", "/bin/sleep", "/usr/bin/Xorg")
    latte.run("systemd-run", "--property=StandardInput=file:/dev/nvidiactl", "-d", "Xorg", "600")
    becomes(lambda: latte.attempt("pgrep", "Xorg").returncode, 0)
    refused = latte.attempt("sh", "/srv/slurm/setup-controller.sh")
    assert refused.returncode == 1
    assert "use `login: {hide_gpus: false}`" in refused.said
    assert not latte.run("find", "/etc", "-name", "*clustergen*")
    copy_files(latte, hide_gpus=False)
    latte.run("sh", "/srv/slurm/setup-controller.sh", "--check")
