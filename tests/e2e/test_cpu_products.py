"""Every field of the CPU's product, gated and MoE steps, against double precision.

The driver fails by itself if a bit depends on the kernel set, the threads or the rows in a pass.
"""

import subprocess

import pytest
from field_trials import SERIES


def assert_series_agrees(drivers, series, *options):
    done = subprocess.run(
        [drivers / "cpu_products", series, *options], capture_output=True, text=True, timeout=600
    )
    assert (done.returncode, done.stderr) == (0, "")
    errors = [float(line) for line in done.stdout.splitlines()]
    count, tolerance = SERIES[series]
    assert len(errors) == count
    assert all(error <= tolerance for error in errors), errors


@pytest.mark.parametrize("series", SERIES)
def test_in_a_decoder(drivers, series):
    assert_series_agrees(drivers, series)


@pytest.mark.parametrize("kind", ["encoder", "careful"])
def test_products_in_an_encoder(drivers, kind):
    assert_series_agrees(drivers, "products:Q8_0", kind)
