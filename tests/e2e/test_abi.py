"""bough.h against the record of the last release, by the rules in docs/library.md."""

import json
import re
import runpy

import pytest
from conftest import ROOT

describe = runpy.run_path(str(ROOT / "tests" / "tools" / "record_abi.py"))["describe"]
HEADER = (ROOT / "include" / "bough.h").read_text()


def offset(field):
    return int(field.rpartition(" at ")[2])


def may_grow(struct, record):
    """Only where each call is told its size, or where the library hands out its own."""
    signatures = record["functions"].values()
    parameters = "".join(signature.partition("(*)")[2] for signature in signatures)
    held = any(re.match(rf"{struct}\b", field) for field in record["fields"].values())
    if struct.endswith("_info"):
        return not held and f"{struct} *" not in parameters
    return (
        not held and f"{struct} *, size_t" in parameters and struct.endswith(("options", "event"))
    )


def room_for_fields(struct, record):
    """The first offset at which an old caller has nothing, not even padding that it left unset."""
    reserved = record["fields"].get(f"{struct}.reserved")
    return offset(reserved) if reserved else record["sizes"][struct]


def breaks(old, new):
    found = [
        f"{name} was {was}, and is {new[part].get(name, 'gone')}"
        for part in ("constants", "functions", "fields")
        for name, was in old[part].items()
        if new[part].get(name) != was and not name.endswith(".reserved")
    ]
    for struct, size in old["sizes"].items():
        if new["sizes"].get(struct) != size and not may_grow(struct, old):
            found.append(f"{struct} must keep its size of {size}")
    for name, field in new["fields"].items():
        struct = name.partition(".")[0]
        added = struct in old["sizes"] and name not in old["fields"]
        if added and offset(field) < room_for_fields(struct, old):
            found.append(f"{name} must start at byte {room_for_fields(struct, old)} or later")
    return found


def test_the_header_keeps_the_released_abi(data):
    assert breaks(json.loads((data / "abi.json").read_text()), describe(HEADER)) == []


def after_change(pattern, replacement):
    changed, count = re.subn(pattern, replacement, HEADER, count=1)
    assert count == 1
    return breaks(describe(HEADER), describe(changed))


@pytest.mark.parametrize(
    "pattern, replacement, culprit",
    [
        (r"int max_tokens;", "int least, max_tokens;", "bough_request_options.max_tokens was"),
        (r"float min_p;", "int min_p;", "bough_sampling.min_p was float"),
        (r"double prompt_ms;", "", "bough_usage.prompt_ms was double at 8, and is gone"),
        (r"\} bough_sampling;", "int more; } bough_sampling;", "bough_sampling must keep"),
        (r"\} bough_logprob;", "int more; } bough_logprob;", "bough_logprob must keep"),
        (r"\} bough_message;", "int more; } bough_message;", "bough_message must keep"),
        (r"\} bough_error;", "int more; } bough_error;", "bough_error must keep"),
        (r"bool new_text;", "bool new_text, in_padding;", "in_padding must start"),
        (r"BOUGH_NOT_FOUND,", "BOUGH_NEW, BOUGH_NOT_FOUND,", "BOUGH_NOT_FOUND was 3, and is 4"),
        (r"bough_free\(void \*memory", "bough_free(void *memory, int", "bough_free was"),
        (r"void bough_grammar_free\(.*", "", "bough_grammar_free was"),
    ],
)
def test_a_breaking_change_is_found(pattern, replacement, culprit):
    assert culprit in "\n".join(after_change(pattern, replacement))


@pytest.mark.parametrize(
    "pattern, replacement",
    [
        (r"(\} bough_request_options;)", r"uint64_t more; \1"),
        (r"(\} bough_event;)", r"uint64_t more; \1"),
        (r"(\} bough_model_info;)", r"uint64_t more; \1"),
        (
            r"uint64_t reserved\[(\d+)\];",
            lambda old: f"float more; uint64_t reserved[{int(old[1]) - 1}];",
        ),
        (r"(\} bough_status;)", r"BOUGH_MORE, \1"),
        (r"(void bough_free)", r"void bough_more(void);\n\1"),
    ],
)
def test_growth_is_allowed(pattern, replacement):
    assert after_change(pattern, replacement) == []
