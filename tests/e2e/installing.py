"""Runs other programs on an installed Bough."""

import os
import subprocess
import sys

import pytest
from serving import PATIENCE

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Debian's tools")


def output(*command, cwd=None, **variables):
    """What a command prints. It must succeed, and print nothing on standard error."""
    env = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=env, cwd=cwd, timeout=PATIENCE
    )
    assert (done.returncode, done.stderr.decode()) == (0, ""), done.stdout.decode()
    return done.stdout.decode()
