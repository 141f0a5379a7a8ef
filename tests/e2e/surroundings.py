"""Gives orders to tests/faults/surroundings.c, and runs the program under a shell's limits."""

import contextlib
import os
import sys

import pytest
from hub_mock import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD or /proc")


class Surroundings:
    """`env` is for the release build."""

    def __init__(self, drivers, folder):
        self.folder = folder
        self.env = os.environ | {
            "LD_PRELOAD": str(drivers / "faults" / "libsurroundings.so"),
            "SURROUNDINGS": str(folder),
            "BOUGH_HOME": str(folder / "home"),
        }

    def with_frozen_times(self, nanoseconds):
        return self.env | {"FROZEN_NANOSECONDS": str(nanoseconds)}

    @contextlib.contextmanager
    def stuck(self, gate):
        """Reads of the "disk", its "lookups", its "writes" or the JPEG "decoder" wait
        until the block ends."""
        (self.folder / gate).touch()
        try:
            yield
        finally:
            (self.folder / gate).unlink()

    def await_a_waiter(self):
        wait_until((self.folder / "waiting").exists)


def under_ulimit(program, limits, folder):
    """A script that runs the program after `ulimit` with these arguments."""
    script = folder / "limited"
    script.write_text(f'#!/bin/bash\nulimit {limits} && exec "{program}" "$@"\n')
    script.chmod(0o755)
    return script
