"""Runs the engine until Ctrl-C, and prints the variables that let another shell use it."""

import shlex
import signal
from contextlib import closing, suppress

from support.docker import Engine

signal.signal(signal.SIGTERM, signal.default_int_handler)
with closing(Engine()) as engine, suppress(KeyboardInterrupt):
    engine.add_base_image()
    for name, value in engine.environment.items():
        print(f"export {name}={shlex.quote(value)}", flush=True)
    signal.pause()
