"""The script of a cluster with `storage` runs on loop devices. The guest proves the quotas."""

import os
import shutil

import pytest

from support.disks import MIB, blank_image, damaged_ext4, digest
from support.loop import private_server

pytestmark = pytest.mark.loop

FILES = """
mkdir -m 1777 scratch; cd scratch
install -d -o 3141592653 -m 700 ada; echo one >ada/result; ln ada/result $'./-odd\\nname'
ln -s /etc .link; head -c 20M /dev/urandom >large
"""
REPORT = """\
#0         --      20       0       0      0       2     0     0      0
#3141592653 -- 3000000      0       0      0      10     0     0      0
#2000      +- 3000000 1048576 2500000 1800000000  10 {files} {files}   0
#2001      --     100 1048576 2500000      0      10 {files} {files}   0
#2002      --     100 1048576 1048576      0      10 {files} {files}   0
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    """This server has had no `storage`, and its /scratch has files."""
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin:/sbin")
    with private_server(tmp_path / "server") as private:
        private.attach(blank_image(tmp_path / "data.img", 64 * MIB))
        assert private.boot()[0] == 0
        private.run(f"cd {private.dir}\n{FILES}")
        yield private


@pytest.fixture
def scratch(tmp_path):
    return blank_image(tmp_path / "scratch.img", 64 * MIB)


def files_in(server, folder="scratch"):
    listing = "find . -mindepth 1 -name lost+found -prune -o -printf '%p %U %m %n %l\\n' | sort"
    return server.run(f"cd {server.dir}/{folder}; {listing}; cksum large ada/result")


def boot(server):
    server.shut_down()
    status, said = server.boot()
    assert status == 0, said
    return said


def test_the_files_move_to_the_new_disk_once(server, scratch):
    before = files_in(server)
    server.add_scratch(scratch)
    assert "moving the files" in boot(server)
    assert len(server.calls("tune2fs -Q usrquota")) == 2
    assert server.run(f"stat --format=%a:%m {server.dir}/scratch") == f"1777:{server.dir}/scratch"
    assert server.run(f"ls -A {server.dir}/.clustergen") == ""
    assert "moving the files" not in boot(server)
    assert files_in(server) == before


@pytest.mark.parametrize(("program", "words"), [("cp", ""), ("mv", ".copied"), ("mv", "ada")])
def test_a_power_cut_in_the_move_loses_nothing(server, scratch, program, words):
    before = files_in(server)
    server.add_scratch(scratch)
    cut = f'[[ "$*" != *"{words}" ]] || kill -9 $PPID'
    server.stand_in(program, f'{shutil.which(program)} "$@"; {cut}')
    assert server.boot()[0] != 0
    server.stand_in(program)
    boot(server)
    assert files_in(server) == before


def test_files_that_do_not_fit_stay_on_the_data_disk(server, tmp_path):
    before = files_in(server)
    server.add_scratch(blank_image(tmp_path / "small.img", 16 * MIB))
    assert "so they are in" in boot(server)
    assert files_in(server, "old-scratch") == before


def test_a_file_on_the_scratch_disk_is_never_overwritten(server, scratch):
    server.add_scratch(scratch)
    boot(server)
    server.run(f"cd {server.dir}; umount scratch; mkdir scratch/ada; echo two >scratch/ada/result")
    boot(server)
    assert server.run(f"cat {server.dir}/scratch/{{ada,ada-2}}/result") == "one\ntwo"


def test_a_damaged_scratch_disk_is_left_alone_and_so_are_the_files(server, scratch):
    damaged_ext4(scratch)
    before = files_in(server), digest(scratch)
    server.add_scratch(scratch)
    assert (server.boot()[0], server.calls("exportfs")) == (1, [])
    assert (files_in(server), digest(scratch)) == before


def test_only_limits_that_differ_are_set_and_whoever_is_over_gets_a_tenth_more(server, scratch):
    server.add_scratch(scratch)
    blocks, size, inodes = map(int, server.run(f"stat -fc '%b %S %c' {server.dir}").split())
    files = inodes * 2**30 // (blocks * size)
    server.stand_in("repquota", f"cat <<EOF\n{REPORT.format(files=files)}EOF")
    users = "3141592653 2000 2001 2002 4000000000"
    lines = server.run(f". /run/startup.sh; changed_limits {server.dir} 1 '{users}'")
    assert sorted(lines.splitlines()) == [
        f"2001 1048576 1048576 {files} {files}",
        f"3141592653 1048576 3104857 {files} {files}",
        f"4000000000 1048576 1048576 {files} {files}",
    ]
