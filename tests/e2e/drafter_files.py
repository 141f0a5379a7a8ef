"""The tiny drafters that tests/tools/make_drafters.py writes, and the driver that runs them."""

import json
import subprocess

import numpy as np
from model_files import REFUSED, TINY

DATA = TINY.parent
DRAFTERS = DATA / "drafters"
NETWORKS = {  # and the kind that Bough calls each
    "mtp": "mtp",
    "mtp-experts": "mtp",
    "dflash": "dflash",
    "dflash2": "dflash2",
    "dspark": "dspark",
    "speculators": "dspark",
    "assistant": "dflash",
}


def golden(name):
    return np.load(DRAFTERS / f"{name}.npz")


def pair(name, suffix=""):
    """The model, and what to give as its draft."""
    model = DATA / f"{golden(name)['target']}{suffix}"
    return model, "mtp" if NETWORKS[name] == "mtp" else DRAFTERS / f"{name}{suffix}"


def run_driver(drivers, model, draft, tokens, anchors, quant, seed, env=None):
    command = [drivers / "drafts", model, quant, draft, *map(str, [seed, *anchors])]
    text = np.asarray(tokens, np.int32).tobytes()
    return subprocess.run(command, input=text, capture_output=True, timeout=600, env=env)


def drafts(drivers, model, draft, tokens, anchors, quant="-", seed=0, env=None):
    """What tests/drivers/drafts.c prints for each anchor."""
    done = run_driver(drivers, model, draft, tokens, anchors, quant, seed, env)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(drivers, model, draft):
    done = run_driver(drivers, model, draft, [3, 4], [1], "-", 0)
    assert done.returncode == REFUSED, done.stderr
    return done.stderr.decode()
