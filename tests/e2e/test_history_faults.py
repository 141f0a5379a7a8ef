"""Allocations that fail while a history's files, stand-ins and changes of tools are read."""

import itertools
import os

import pytest
from faults import Faults
from image_files import image_block, picture, saved
from pdf_files import document_block, input_file, pdf_file
from scripted import MESSAGES, RESPONSES, history_of, with_result
from serving import Server
from tower_files import VISION
from traffic import answer

FUNCTION = {"type": "function", "name": "f", "description": "F."}


def requests():
    found = {"type": "tool_reference", "tool_name": "late"}
    images = [image_block(saved(picture(), kind)) for kind in ("PNG", "GIF")]
    body = with_result(MESSAGES, [document_block(pdf_file("Tide")), *images, found, {"type": "x"}])
    late = {"name": "late", "input_schema": {}, "defer_loading": True}
    yield f"{MESSAGES}/count_tokens", body | {"tools": [{"name": "f", "input_schema": {}}, late]}

    body = with_result(RESPONSES, [input_file(b"Tide") | {"filename": "a.txt"}])
    update = {"add": [{"definition": FUNCTION | {"name": "g"}}], "remove": [FUNCTION]}
    history_of(body).extend(
        [
            {"type": "shell_call", "call_id": "s", "action": {}},
            {"type": "shell_call_output", "call_id": "s", "output": []},
            {"type": "configuration_update", "tools": update},
            {"type": "compaction_trigger"},
        ]
    )
    yield RESPONSES, body | {"tools": [FUNCTION], "max_output_tokens": 4, "temperature": 0}


@pytest.mark.slow
def test_every_allocation_of_a_history_may_fail(drivers, tmp_path):
    """A want of memory is an error. It must not pass for a file that cannot be read."""
    faults, salts = Faults(drivers, tmp_path), map(str, itertools.count())
    with Server(faults.program, VISION / "muse", "-c", 2000, env=os.environ | faults.env) as server:
        for path, body in requests():
            usual = answer(server, path, body)
            assert usual
            for _ in faults.each_allocation(4):
                assert answer(server, path, body | {"cache_salt": next(salts)}) in (usual, None)
    assert faults.orders.failures > 50
