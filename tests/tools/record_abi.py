"""Prints what programs built with bough.h rely on. For each release:

.venv/bin/python tests/tools/record_abi.py include/bough.h > tests/data/abi.json
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import cffi

Record = dict[str, Any]


def declarations(header: str) -> str:
    """The header without comments, directives, C++'s braces and its inline functions."""
    text = re.sub(r"/\*.*?\*/", "", header, flags=re.S)
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.S)
    text = re.sub(r"^static inline [^;{]*(;|\{.*?^\})", "", text, flags=re.S | re.M)
    return re.sub(r"^#.*", "", text, flags=re.M)


def describe(header: str) -> Record:
    """The layouts are those of any 64-bit system that Bough runs on."""
    source = declarations(header)
    ffi = cffi.FFI()
    # Each function as a type of pointer, so that no library is needed.
    ffi.cdef(re.sub(r"^(\w[\w *]*?)\b(bough_\w+)\(", r"typedef \1(*\2)(", source, flags=re.M))
    constants = ffi.dlopen(None)
    record: Record = {"constants": {}, "functions": {}, "sizes": {}, "fields": {}}
    for name in re.findall(r"\bBOUGH_\w+", source):
        record["constants"][name] = getattr(constants, name)
    for name in ffi.list_types()[0]:
        kind = ffi.typeof(name)
        if kind.kind == "function":
            record["functions"][name] = kind.cname
        elif kind.kind == "struct" and kind.fields:
            record["sizes"][name] = ffi.sizeof(kind)
            for member, field in kind.fields:
                record["fields"][f"{name}.{member}"] = f"{field.type.cname} at {field.offset}"
    return record


if __name__ == "__main__":
    print(json.dumps(describe(Path(sys.argv[1]).read_text(encoding="utf-8")), indent=1))
