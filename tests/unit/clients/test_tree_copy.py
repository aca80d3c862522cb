"""These tests run both ends of a copy in this process, through pipes."""

import errno
import io
import itertools
import json
import os
import stat
import subprocess
import tarfile
import threading
import tracemalloc
from contextlib import suppress

import pytest

from clustergen.clients.workspace import tree_copy
from clustergen.clients.workspace.tree_copy import CHUNK, Entry, Peer, Receiver, Tally

from support.trees import ODD_NAMES, contents, make_odd_tree


class Line(io.RawIOBase):
    """The sender writes to this. It calls `on_data` with the number of bytes so far."""

    def __init__(self, descriptor, on_data):
        self._file, self._on_data, self._count = open(descriptor, "wb"), on_data, 0  # noqa: PTH123, SIM115

    def write(self, data):
        self._count += len(data)
        self._on_data(self._count)
        return self._file.write(data)

    def flush(self):
        self._file.closed or self._file.flush()

    def close(self):
        with suppress(OSError):
            self._file.close()


def copy(source, target, on_data=lambda _: None, **options):
    """Return the receiver's tally, with the sender's remarks."""
    (up_in, up_out), (down_in, down_out) = os.pipe(), os.pipe()
    sent, received = Tally(), Tally()

    def send():
        out, answers = Line(up_out, on_data), os.fdopen(down_in, "rb")
        with out, answers, suppress(EOFError, BrokenPipeError):
            tree_copy.send(tree_copy.walk([(str(source), "")], sent), Peer(out, answers), sent)

    (sender := threading.Thread(target=send)).start()
    try:
        with os.fdopen(down_out, "wb") as out, os.fdopen(up_in, "rb") as data:
            Receiver(str(target), Peer(out, data), received, **options).receive()
    finally:
        sender.join()
    received.add_remarks(vars(sent))
    return received


def once_past(size, action):
    done = []

    def on_data(count):
        if count > size and not done:
            done.append(action())

    return on_data


def cut():
    raise BrokenPipeError


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target"


@pytest.mark.parametrize("batch", [1, 3, 1000])
def test_odd_names_links_and_empty_folders_arrive_as_they_are(source, target, monkeypatch, batch):
    monkeypatch.setattr(tree_copy, "BATCH", batch)
    make_odd_tree(source)
    tally = copy(source, target)
    assert (contents(target), tally.failed) == (contents(source), 0)
    assert tally.copied == tally.listed > len(ODD_NAMES)
    assert (copy(source, target).copied, contents(target)) == (0, contents(source))


def test_the_files_travel_as_an_archive_that_tar_reads(source, tmp_path):
    names = ["a", "n" * 200]
    for name in names:
        (source / name).write_text(name)
    out, answer = io.BytesIO(), io.BytesIO(b"[[[1, 0, 0, 0], [2, 0, 0, 0]], 0]\n")
    tree_copy.send(tree_copy.walk([(str(source), "")], Tally()), Peer(out, answer), Tally())
    archive = out.getvalue().partition(b"\n")[2]
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True, capture_output=True)
    assert [(tmp_path / name).read_text() for name in names] == names


@pytest.mark.parametrize("size", [0, 8**11 - 1, 8**11, 2**45])
@pytest.mark.parametrize("length", [100, 101, 511, 512])
def test_a_header_holds_any_size_and_any_name(tmp_path, size, length):
    header = tree_copy._header("n" * length, b"0", size)
    with tarfile.open(fileobj=io.BytesIO(header), mode="r|") as archive:
        member = archive.next()
    receiver = Receiver(str(tmp_path), Peer(io.BytesIO(), io.BytesIO(header)), Tally())
    assert receiver._read_header() == (member.name, b"0", member.size) == ("n" * length, b"0", size)


def test_only_what_differs_is_sent_even_if_it_changed_within_a_second(source, target):
    for name in "abc":
        (source / name).write_text("old")
        os.utime(source / name, ns=(0, 10**18 + 1))
    copy(source, target)
    (source / "a").write_text("new")
    os.utime(source / "a", ns=(0, 10**18 + 2))
    (source / "b").chmod(0o755)
    (target / "mine").write_text("kept")
    tally = copy(source, target)
    assert (tally.copied, tally.copied_bytes, (target / "a").read_text()) == (1, 3, "new")
    assert (os.access(target / "b", os.X_OK), (target / "mine").exists()) == (True, True)


def test_a_target_that_keeps_coarser_times_is_not_filled_again(source, target):
    (source / "a").write_text("a")
    os.utime(source / "a", ns=(0, 10**18 + 1_234_567_891))
    copy(source, target)
    os.utime(target / "a", ns=(0, 10**18))
    assert copy(source, target).copied == 0


@pytest.mark.parametrize("has_changed", [False, True])
def test_an_interrupted_copy_keeps_the_old_file_and_resumes(source, target, has_changed):
    (source / "big").write_text("old")
    copy(source, target)
    data = os.urandom(5 * CHUNK + 7)
    (source / "big").write_bytes(data)
    with pytest.raises(EOFError):
        copy(source, target, once_past(4 * CHUNK, cut))
    assert (target / "big").read_text() == "old"
    if has_changed:
        (source / "big").write_bytes(data := b"x" + data[1:-1] + b"y")
    tally = copy(source, target)
    assert tally.copied_bytes == (len(data) if has_changed else 2 * CHUNK + 7)
    assert contents(target) == contents(source)


def test_a_connection_that_is_reset_keeps_what_has_arrived(source, target, monkeypatch):
    (source / "big").write_bytes(os.urandom(5 * CHUNK))
    read, chunks = Peer.read, itertools.count()

    def read_until_reset(peer, size):
        if size == CHUNK and next(chunks) == 3:
            raise ConnectionResetError
        return read(peer, size)

    monkeypatch.setattr(Peer, "read", read_until_reset)
    with pytest.raises(ConnectionResetError):
        copy(source, target)
    assert copy(source, target).copied_bytes == 2 * CHUNK
    assert contents(target) == contents(source)


def test_a_partial_file_is_not_copied_onward(source, target, tmp_path):
    (source / "big").write_bytes(bytes(3 * CHUNK))
    with pytest.raises(EOFError):
        copy(source, target, once_past(2 * CHUNK, cut))
    copy(target, tmp_path / "third")
    assert (len(contents(target)), contents(tmp_path / "third")) == (1, {})


@pytest.mark.parametrize("size", [10, 3 * CHUNK, 4 * CHUNK])
def test_a_checkpoint_that_is_rewritten_meanwhile_is_sent_again(source, target, size):
    checkpoint = source / "model.pt"
    checkpoint.write_bytes(b"a" * 3 * CHUNK)
    os.utime(checkpoint, (0, 0))
    tally = copy(source, target, once_past(CHUNK, lambda: checkpoint.write_bytes(b"b" * size)))
    assert (tally.failed, (target / "model.pt").read_bytes()) == (0, b"b" * size)


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_half_saved_checkpoint_does_not_replace_a_whole_one(
    source, target, monkeypatch, is_finished
):
    checkpoint = source / "model.pt"
    checkpoint.write_bytes(b"a" * 3 * CHUNK)
    copy(source, target)
    checkpoint.write_bytes(b"b" * CHUNK)
    save = (lambda _: checkpoint.write_bytes(b"b" * 3 * CHUNK)) if is_finished else lambda _: None
    monkeypatch.setattr(tree_copy.time, "sleep", save)
    assert copy(source, target).failed == (not is_finished)
    assert (target / "model.pt").read_bytes() == (b"b" if is_finished else b"a") * 3 * CHUNK
    os.utime(checkpoint, (0, 0))
    assert (copy(source, target).failed, contents(target)) == (0, contents(source))


def test_a_file_that_goes_stale_on_nfs_is_read_again(source, target, monkeypatch):
    (source / "model.pt").write_bytes(os.urandom(3 * CHUNK))
    read, calls = os.read, itertools.count()

    def read_from_nfs(file, size):
        if next(calls) == 1:
            raise OSError(errno.ESTALE, "Stale file handle")
        return read(file, size)

    monkeypatch.setattr(os, "read", read_from_nfs)
    assert (copy(source, target).failed, contents(target)) == (0, contents(source))


def test_a_recent_file_is_asked_about_again(source):
    (source / "metrics").write_text("old")
    listed = list(tree_copy.walk([(str(source / "metrics"), "metrics")], Tally()))
    (source / "metrics").write_text("newer")
    assert [entry.size for _, entry in tree_copy.refreshed(listed)] == [5]


def test_names_that_differ_in_case_collide_only_on_a_disk_that_ignores_it(
    source, tmp_path, monkeypatch
):
    for name in ("A.png", "a.png"):
        (source / name).touch()
    assert (copy(source, tmp_path / "a").failed, contents(tmp_path / "a")) == (0, contents(source))
    monkeypatch.setattr(Receiver, "_ignores_case", True)
    assert (copy(source, tmp_path / "b").failed, len(contents(tmp_path / "b"))) == (1, 1)


def test_a_log_that_grows_meanwhile_is_kept_up_to_there(source, target):
    (source / "log").write_bytes(b"a" * 3 * CHUNK)
    with (source / "log").open("ab", buffering=0) as log:
        tally = copy(source, target, once_past(CHUNK, lambda: log.write(b"more")))
    assert (tally.failed, len(tally.notes), (target / "log").stat().st_size) == (0, 1, 3 * CHUNK)
    copy(source, target)
    assert contents(target) == contents(source)


def test_nothing_is_written_through_a_link_and_no_folder_is_replaced(source, target, tmp_path):
    outside = tmp_path / "outside"
    for folder in (outside, source / "out", target / "folder"):
        folder.mkdir(parents=True)
    for path in (outside / "file", source / "out/x", source / "file", source / "folder"):
        path.write_text(str(path))
    (target / "out").symlink_to(outside)
    (target / "file").symlink_to(outside / "file")
    before = contents(outside)
    tally = copy(source, target)
    assert (contents(outside), sorted(dict(tally.problems))) == (before, ["folder", "out"])
    assert (target / "file").read_text() == str(source / "file")


@pytest.mark.parametrize(
    "name", ["../x", "{outside}/x", "link/x", "link/../x", "a/../../x", "..", "link//x", "./x"]
)
@pytest.mark.parametrize("kind", [stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK])
def test_a_name_from_the_other_end_cannot_lead_out_of_the_target(tmp_path, name, kind):
    top, outside = tmp_path / "in" / "target", tmp_path / "outside"
    outside.mkdir()
    entries = [
        Entry("link", stat.S_IFLNK, 0, 0, str(outside)),
        Entry("link", stat.S_IFDIR, 0, 0, ""),
        Entry(name.format(outside=outside), kind, 0, 0, "x"),
    ]
    said = json.dumps(entries).encode() + b"\n" + bytes(2 * tarfile.BLOCKSIZE) + b"[]\n"
    answer, tally = io.BytesIO(), Tally()
    Receiver(str(top), Peer(answer, io.BytesIO(said)), tally).receive()
    assert (json.loads(answer.getvalue())[0], tally.failed > 0) == ([], True)
    assert sorted(contents(tmp_path)) == ["in", "in/target", "in/target/link", "outside"]


def test_a_pipe_is_left_out_and_no_set_user_bit_is_kept(source, target):
    os.mkfifo(source / "pipe")
    (source / "tool").touch()
    (source / "tool").chmod(0o4755)
    tally = copy(source, target)
    assert ([name for name, _ in tally.notes], list(contents(target))) == (["pipe"], ["tool"])
    assert not (target / "tool").stat().st_mode & stat.S_ISUID


def test_what_cannot_fit_is_refused_before_a_byte_is_written(source, target):
    with (source / "huge").open("wb") as file:
        file.truncate(2**43)
    with pytest.raises(tree_copy.NoRoomError):
        copy(source, target)
    assert contents(target) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "size", "most"), [(1, 100 * CHUNK, 8 * CHUNK), (1500, 0, CHUNK // 2)]
)
def test_memory_grows_neither_with_size_nor_with_number(
    source, target, monkeypatch, files, size, most
):
    monkeypatch.setattr(tree_copy, "BATCH", 20)
    for number in range(files):
        with (source / f"{number:0200}").open("wb") as file:
            file.truncate(size)
    tracemalloc.start()
    try:
        assert copy(source, target).copied == files
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()
