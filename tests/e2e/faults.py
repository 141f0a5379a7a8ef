"""Gives orders to tests/faults/inject.c, which describes them."""

import ctypes
import mmap
import os
import sys

import pytest

# How much longer than in CI the tests of faults go on.
SCALE = int(os.environ.get("BOUGH_SOAK", "1"))


class Orders(ctypes.Structure):
    _fields_ = [(n, ctypes.c_int64) for n in ("depth", "one_in", "disk_room", "kill", "failures")]


class Faults:
    def __init__(self, drivers, folder):
        if sys.platform == "darwin":
            pytest.skip("injecting faults takes a linker with --wrap")
        self.program = drivers / "faults" / "faulty"
        self.env = {"FAULTS_FILE": str(folder / "orders")}
        with open(folder / "orders", "w+b") as file:
            file.truncate(ctypes.sizeof(Orders))
            self.orders = Orders.from_buffer(mmap.mmap(file.fileno(), 0))

    def calm(self):
        self.orders.depth = self.orders.one_in = self.orders.disk_room = self.orders.kill = 0

    def fill_disk_after(self, size, kill=False):
        self.orders.kill, self.orders.disk_room = kill, size + 1

    def each_allocation(self, depth):
        """Goes round until the loop's body has had an allocation fail at every place it reaches."""
        while True:
            self.orders.depth = depth
            yield
            if self.orders.depth:
                return self.calm()
