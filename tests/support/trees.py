"""These helpers make a folder that is hard to copy, and compare folders."""

import hashlib
import os

ODD_NAMES = [
    *("with space", "-rf", "new\nline", "tab\t", "quote'\"", "$(touch x)", "*", "[a]", "a:b"),
    *("back\\slash", "naïve 結果", os.fsdecode(b"latin\xe9"), "\x1b[2J", ".hidden", "n" * 255),
]


def make_odd_tree(top):
    deep = top.joinpath(*["d" * 60] * 5)
    for folder in (deep, top / "empty", top / "odd\nfolder"):
        folder.mkdir(parents=True)
    for name in ODD_NAMES:
        (top / name).write_bytes(os.fsencode(name))
        (top / "odd\nfolder" / name).touch()
    (deep / "block").write_bytes(bytes(512))
    (top / "run.sh").write_text("#!/bin/sh\n")
    (top / "run.sh").chmod(0o755)
    links = {"latest": "run.sh", "absolute": "/etc/passwd", "broken": "../gone", "loop": "."}
    for name, target in links.items():
        (top / name).symlink_to(target)


def contents(top):
    """Return what each path below the folder is, without following any link."""

    def describe(path):
        if path.is_symlink():
            return str(path.readlink())
        if path.is_dir():
            return "folder"
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        return digest, path.stat().st_mtime_ns, path.stat().st_mode & 0o100

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}
