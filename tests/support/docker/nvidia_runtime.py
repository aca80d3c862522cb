#!/usr/bin/python3
"""Stands in for NVIDIA's runtime: it adds two devices to a container that asks, and runs runc."""

import json
import os
import sys
from pathlib import Path

ZERO, FULL = 5, 7  # These devices of the kernel's can be opened, as a GPU can.

if "create" in sys.argv:
    file = Path(sys.argv[sys.argv.index("--bundle") + 1], "config.json")
    config = json.loads(file.read_text())
    if "NVIDIA_VISIBLE_DEVICES=all" in config["process"]["env"]:
        config["linux"]["devices"] = [
            {"path": f"/dev/{name}", "type": "c", "major": 1, "minor": minor, "fileMode": 0o666}
            for name, minor in (("nvidiactl", ZERO), ("nvidia0", ZERO), ("nvidia1", FULL))
        ]
        file.write_text(json.dumps(config))
os.execvp("runc", ["runc", *sys.argv[1:]])
