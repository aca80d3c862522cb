"""The rendered start-up script runs on Debian with the real systemd, apt and NFS."""

import os
from types import SimpleNamespace

import pytest

from support import slurm
from support.disks import GIB, MIB, blank_image, quota_script, startup_script
from support.guest import IMAGES, boot, copy_image
from support.tools import run

pytestmark = pytest.mark.guest

DIR = "/srv/lab-data"  # systemd escapes both the slash and the dash
DISK = "/dev/disk/by-id/google-nfs-data"
SERVING = f"clustergen-nfs: serving {DIR} to 10.0.0.0/20"
# The guest is its own client, at an address in the nodes' range.
MOUNT = f"ip addr replace 10.0.0.9/32 dev lo; mount -t nfs -o retry=0 10.0.0.9:{DIR} /mnt"
AS_USER = "setpriv --reuid=1000 --regid=1000 --clear-groups"
SETTINGS = (
    "stat -c '%n %i %y' /etc/fstab /var/lib/dpkg/status; "
    "find /etc /usr/local -name '*clustergen*' -printf '%p %i %t\\n' | sort"
)
GROW_LOG = "journalctl --quiet --boot --unit clustergen-grow.service --output cat"


@pytest.fixture(scope="module")
def script():
    return startup_script(path=DIR)


@pytest.fixture(scope="module")
def first_boot(tmp_path_factory, script):
    """Boot a new server on a blank disk, and write to it as root and as an ordinary user."""
    folder = tmp_path_factory.mktemp("first-boot")
    root = copy_image(IMAGES / "root.img", folder / "root.img")
    data = blank_image(folder / "data.img", GIB)
    with boot(root, data, script) as guest:
        log = guest.wait_for_script()
        assert log.endswith(SERVING)
        guest.run(MOUNT)
        guest.run(f"echo one >/mnt/roots; {AS_USER} sh -c 'echo two >/mnt/users'")
        guest.qmp("stop")
        snapshot = copy_image(data, folder / "snapshot.img")
        guest.qmp("cont")
        settings = guest.run(SETTINGS)
        guest.run("umount /mnt")
        guest.power_off()
    return SimpleNamespace(root=root, data=data, snapshot=snapshot, log=log, settings=settings)


@pytest.fixture
def root(first_boot, tmp_path):
    return copy_image(first_boot.root, tmp_path / "root.img")


@pytest.fixture
def new_root(tmp_path):
    return copy_image(IMAGES / "root.img", tmp_path / "root.img")


@pytest.fixture
def data(first_boot, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return copy_image(first_boot.data, tmp_path / "data.img")


def assert_serves_the_files(guest):
    log = guest.wait_for_script()
    assert log.endswith(SERVING)
    assert "formatting" not in log
    guest.run(MOUNT)
    assert guest.run("cat /mnt/roots /mnt/users; stat -c %u /mnt/roots /mnt/users").split() == [
        *("one", "two"),
        *("0", "1000"),
    ]


def assert_serves_nothing(guest):
    assert guest.attempt("systemctl is-active nfs-server")[1] == "inactive"
    assert guest.attempt(MOUNT)[0] != 0


def wait_for_share_of(guest, gib):
    guest.wait_until(f"(($(stat -f -c '%b * %S' /mnt) > {gib * GIB * 9 // 10}))")


def test_the_first_boot_formats_and_installs(first_boot):
    assert "formatting the new disk" in first_boot.log
    assert "Setting up nfs-kernel-server" in first_boot.log


def test_a_reboot_keeps_the_files_and_changes_nothing(first_boot, root, data, script):
    with boot(root, data, script) as guest:
        assert_serves_the_files(guest)
        assert guest.log() == SERVING
        assert guest.run(SETTINGS) == first_boot.settings
        assert guest.run("cat /proc/fs/nfsd/threads") == "32"
        assert "Permission denied" in guest.attempt(f"{AS_USER} tee /mnt/roots")[1]
        guest.run("install -d -m 770 -g 4321 /mnt/team")
        guest.run("setpriv --reuid=1000 --regid=1000 --groups=4321 touch /mnt/team/notes")
        outsider = guest.attempt(f"mount -t nfs -o retry=0,vers=3,nolock 127.0.0.1:{DIR} /media")
        assert "access denied" in outsider[1]


def test_the_share_grows_under_a_client_that_has_a_file_open(root, data, script):
    with boot(root, data, script) as guest:
        assert_serves_the_files(guest)
        guest.run("systemd-run sh -c 'while date; do sleep 1; done >/mnt/ticks'")
        guest.run("systemctl start clustergen-grow.service")
        assert guest.run(GROW_LOG) == ""

        guest.qmp("block_resize", device="data", size=3 * GIB)

        wait_for_share_of(guest, 3)
        guest.run("fallocate --length 2GiB /mnt/large")
        ticks = guest.run("wc -l </mnt/ticks")
        guest.wait_until(f"(($(wc -l </mnt/ticks) > {ticks}))")
        guest.run("systemctl start clustergen-grow.service")
        assert guest.run(GROW_LOG).count("growing") == 1


def test_a_boot_without_the_disk_serves_nothing_until_it_comes(root, data, script):
    with boot(root, None, script) as guest:
        guest.wait_until("journalctl --boot | grep -q 'Dependency failed for nfs-server'")
        assert_serves_nothing(guest)
        guest.attach(data)
        assert_serves_the_files(guest)


def test_a_new_server_with_nvme_keeps_the_files(new_root, data, script):
    with boot(new_root, data, script, bus="nvme") as guest:
        assert_serves_the_files(guest)
        # QEMU cannot enlarge an NVMe disk that is in use, so this sees only the request to look.
        traced = guest.run("bash -x /usr/local/sbin/clustergen-grow")
        assert "rescan_controller ']'\n+ echo 1" in traced
        assert guest.run(GROW_LOG) == ""


def test_a_snapshot_of_the_mounted_disk_is_served_from_a_larger_one(first_boot, root, data, script):
    copy_image(first_boot.snapshot, data)
    os.truncate(data, 2 * GIB)
    assert "needs_recovery" in run("dumpe2fs", "-h", data)
    with boot(root, data, script) as guest:
        assert_serves_the_files(guest)
        wait_for_share_of(guest, 2)


def test_an_error_stops_writes_and_the_next_boot_checks_the_disk(root, data, script):
    with boot(root, data, script) as guest:
        assert_serves_the_files(guest)
        guest.run("echo test >/sys/fs/ext4/sda/trigger_fs_error")
        assert "Read-only file system" in guest.attempt("mkdir /mnt/new")[1]
        guest.wait_until(f"dumpe2fs -h {DISK} | grep -q 'with errors'")
    with boot(root, data, script) as guest:
        assert_serves_the_files(guest)
        guest.run("mkdir /mnt/new")
        assert "with errors" not in guest.run(f"dumpe2fs -h {DISK}")


def test_damage_that_needs_a_person_is_neither_repaired_nor_served(root, data, script):
    # A file with no name, which e2fsck will not deal with unasked.
    run("debugfs", "-w", "-f", "-", data, input="unlink users\nssv state 2\n")
    with boot(root, data, script) as guest:
        assert guest.wait_for_script().endswith("take a snapshot, then run e2fsck")
        assert_serves_nothing(guest)
        assert "Unattached inode" in guest.attempt(f"e2fsck -fn {DISK}")[1]

        guest.attempt(f"e2fsck -fy {DISK}")
        guest.run(f"systemctl restart startup-script; {MOUNT}")
        assert guest.run("cat /mnt/roots /mnt/lost+found/*").split() == ["one", "two"]


# OS Login's uids need all 32 bits.
ADA, BOB, EVE = 3_141_592_653, 1_618_033_988, 4_000_000_001
QUOTAS = "/run/metadata/computeMetadata/v1/instance/attributes/clustergen-quotas"
WITH_QUOTAS = f"serving {DIR} and {DIR}/scratch to 10.0.0.0/19, with quotas"
# The guest mounts the share with the program that a Slurm cluster's machines run.
MOUNT_AS_SLURM = f"""
ip addr replace 10.0.0.9/32 dev lo; cd /opt/slurm; python3 -c '
from program import cluster, share
share.mount(cluster.load(), "10.0.0.9:{DIR}")'
"""


def by(uid, command):
    """The command has no terminal, since the kernel would print its quota warnings there."""
    return f"setsid -w setpriv --reuid={uid} --regid={uid} --clear-groups sh -ec '{command}'"


def put_the_program(guest):
    for name, text in slurm.files().items():
        if name.startswith("slurm/") and name.endswith((".py", "cluster.json")):
            guest.write(f"/opt/{name}", text)


def set_quotas(guest, home, scratch):
    guest.write(QUOTAS, f"home={home} scratch={scratch}")
    serve = "python3 -m http.server --bind 127.0.0.1 --directory /run/metadata 8000"
    guest.run(f"systemctl -q is-active metadata || systemd-run -q --unit metadata {serve}")


def await_limit(guest, uid, folder, gb):
    guest.wait_until(
        f"repquota -vn {folder} | awk '/^#{uid} / {{print $4}}' | grep -x {gb * 2**20}"
    )


def is_over_quota(guest, uid, command):
    return "Disk quota exceeded" in guest.attempt(by(uid, command))[1]


def test_quotas_come_to_a_share_in_use_and_go_and_lose_no_file(script, tmp_path, monkeypatch):
    data, scratch = (blank_image(tmp_path / f"{n}.img", 4 * GIB) for n in ("data", "scratch"))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    for disk in (data, scratch):  # The guest would take minutes to see that they are blank.
        run("mkfs.ext4", "-q", "-m0", disk)
    new_root = copy_image(IMAGES / "root.img", tmp_path / "new.img")
    old_root = copy_image(IMAGES / "root.img", tmp_path / "old.img")
    with boot(old_root, data, script) as guest:
        assert guest.wait_for_script().endswith(SERVING)
        put_the_program(guest)
        guest.run(f"{MOUNT_AS_SLURM}install -d -o {ADA} /home/ada")
        guest.run(by(ADA, "fallocate -l 1200M /home/ada/large; echo one >/home/ada/notes"))
        guest.run(by(ADA, "mkdir /scratch/run; echo two >/scratch/run/.state"))
        guest.run("sync")  # The server is then deleted with its disk mounted.

    with_quotas = quota_script("127.0.0.1:8000", path=DIR)
    with boot(new_root, data, with_quotas, scratch=scratch) as guest:
        set_quotas(guest, home=1, scratch=2)
        assert guest.wait_for_script().endswith(WITH_QUOTAS)
        put_the_program(guest)
        guest.run(MOUNT_AS_SLURM)
        assert guest.run("cat /home/ada/notes /scratch/run/.state /fs/scratch/run/.state") == (
            "one\ntwo\ntwo"
        )
        assert guest.run("stat -c %u /scratch/run; ls -A /fs/.clustergen") == str(ADA)

        # Ada is over her new quota. She keeps her files, and has a little room to save.
        await_limit(guest, ADA, DIR, 1)
        guest.run(by(ADA, "echo more >>/home/ada/notes; fallocate -l 50M /home/ada/last"))
        assert is_over_quota(guest, ADA, "fallocate -l 100M /home/ada/too-much")

        # Bob is new. His first login makes his folder, which brings him both limits.
        guest.run(f"install -d -o {BOB} /home/bob")
        await_limit(guest, BOB, f"{DIR}/scratch", 2)
        guest.run(by(BOB, "fallocate -l 1020M /home/bob/a; fallocate -l 2000M /scratch/b"))
        for folder in ("/home/bob", "/datasets", "/fs"):
            write = f"dd if=/dev/zero of={folder}/c bs=1M count=8 conv=fsync"
            assert is_over_quota(guest, BOB, write)
        assert is_over_quota(guest, BOB, "fallocate -l 100M /scratch/d")
        guest.run(f"useradd -K UID_MAX={2**32 - 2} -l -u {BOB} bob")
        shown = guest.run(by(BOB, "quota -s || true"))
        assert ("1024M" in shown, "2048M" in shown) == (True, True), shown

        # Eve makes only empty files, and gets the same share of the inodes as of the space.
        guest.run(by(EVE, "mkdir /scratch/eve"))
        await_limit(guest, EVE, DIR, 1)
        many = f"mkdir {DIR}/eve; cd {DIR}/eve; seq 80000 | xargs touch 2>&1 | head -1"
        assert is_over_quota(guest, EVE, many)
        assert is_over_quota(guest, EVE, "touch /datasets/one-more")
        assert 65_000 < int(guest.run(f"ls -f {DIR}/eve | wc -l")) < 70_000

        # An edit needs no restart.
        set_quotas(guest, home=2, scratch=0)
        guest.qmp("block_resize", device="scratch", size=6 * GIB)
        guest.wait_until(by(BOB, "fallocate -l 100M /home/bob/e; fallocate -l 3G /scratch/d"))
        guest.run("umount /home /scratch /datasets; umount -R /fs")
        guest.power_off()

    # The limits hold after a reboot, even while the metadata server does not answer.
    with boot(new_root, data, with_quotas, scratch=scratch) as guest:
        assert guest.wait_for_script() == f"clustergen-nfs: {WITH_QUOTAS}"
        guest.run(MOUNT_AS_SLURM)
        assert is_over_quota(guest, BOB, "fallocate -l 1G /home/bob/f")
        guest.run("rm /home/ada/large")

    # Without `storage`, nobody is limited.
    with boot(old_root, data, script) as guest:
        assert guest.wait_for_script().endswith(SERVING)
        guest.run(MOUNT_AS_SLURM)
        guest.run(by(BOB, "fallocate -l 1G /home/bob/f; touch /scratch/new"))
        assert guest.run("cat /home/ada/notes; ls /scratch") == "one\nmore\nnew"


def test_slurms_state_has_room_on_a_full_share_and_grows(root, data, script):
    os.truncate(data, 3 * GIB)
    state = "/var/lib/clustergen/state"
    keep_records = f"""{MOUNT_AS_SLURM}python3 -c '
from pathlib import Path
from program import cluster, share
share.keep_records(cluster.load(), Path("/fs/.clustergen"), "")'
"""
    with boot(root, data, script) as guest:
        assert guest.wait_for_script().endswith(SERVING)
        put_the_program(guest)
        guest.run("useradd -r slurm; useradd -r mysql; mkdir -p /var/lib/mysql/mysql")
        guest.wait_until(f"(($(stat -f -c '%b * %S' {DIR}) > {2800 * MIB}))")
        guest.run(keep_records)
        guest.run(f"fstrim {state} || true; systemctl start clustergen-state-space")
        guest.attempt(by(BOB, "fallocate -l 3G /scratch/a || cat /dev/zero >/scratch/b"))
        assert "No space left" in guest.attempt("mkdir /scratch/c")[1]

        guest.run("echo job >/var/lib/slurm/slurmctld/job_state")
        guest.run("dd if=/dev/zero of=/var/lib/mysql/table bs=1M count=500 conv=fsync")
        assert guest.attempt("systemctl start clustergen-state-space")[0] != 0
        guest.run("rm /scratch/*")
        guest.wait_until(f"(($(stat -f -c '%b * %S' {state}) > {1800 * MIB}))")
        guest.run(f"sync; sync -f {state}")  # The power is then cut.
    with boot(root, data, script) as guest:
        assert guest.wait_for_script().endswith(SERVING)
        guest.run(keep_records)
        assert guest.run("cat /var/lib/slurm/slurmctld/job_state") == "job"
        assert guest.run("stat -c %s /var/lib/mysql/table") == str(500 * MIB)
