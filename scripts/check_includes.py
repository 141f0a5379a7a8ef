#!/usr/bin/env python3
"""Checks that every include under a source folder points the way that the architecture allows."""

import re
import sys
from pathlib import Path

# A folder may include itself and those before it.
LAYERS = [
    "base",
    "image",
    "format",
    "text",
    "plan",
    "vision",
    "cpu",
    "vulkan",
    "device",
    "model",
    "engine",
    "chat",
    "hub",
    "server",
    "cli",
]

# Narrower rules: folders that a layer may not include, although they come before it.
HIDDEN = {
    "vulkan": {"cpu"},
    "model": {"cpu", "vulkan", "device"},
    "engine": {"cpu", "vulkan", "model"},
    "chat": {"plan", "cpu", "vulkan", "device", "model"},
    "hub": {"plan", "cpu", "vulkan", "device", "model"},
    "server": {"format", "plan", "cpu", "vulkan", "device", "model"},
}

# Loading is where a family is chosen; a download is checked by a trial of it.
EXCEPTIONS = {
    ("engine/loaded.c", "model/model.h"),
    ("engine/embedder.c", "model/model.h"),
    ("engine/draft/choose.c", "model/model.h"),
    ("engine/images/tower.c", "model/model.h"),
    ("hub/preview.c", "model/model.h"),
}

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def fault(source: str, header: str) -> str | None:
    layer, target = source.split("/")[0], header.split("/")[0]
    if layer not in LAYERS:
        return f"{layer}/ is not a known layer"
    if ".." in header:
        return "name headers from the source root"
    if target not in LAYERS or (source, header) in EXCEPTIONS:
        return None
    if LAYERS.index(target) > LAYERS.index(layer) or target in HIDDEN.get(layer, ()):
        return f"{layer}/ may not include {target}/"
    return None


def main() -> int:
    root = Path(sys.argv[1])
    faults = [
        f"{path}: {header}: {reason}"
        for path in sorted(root.rglob("*.[ch]"))
        for header in INCLUDE.findall(path.read_text(encoding="utf-8"))
        if (reason := fault(path.relative_to(root).as_posix(), header))
    ]
    for line in faults:
        print(line, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
