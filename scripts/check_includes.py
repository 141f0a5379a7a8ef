#!/usr/bin/env python3
"""Checks that every include under a source folder points the way that the architecture allows."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and those before it.
LAYERS = [
    "base",
    "image",
    "quant",
    "checkpoint",
    "text",
    "plan",
    "backends",
    "models",
    "engine",
    "chat",
    "hub",
    "server",
    "bench",
    "cli",
]

BACK_ENDS = ("backends/cpu/", "backends/vulkan/")
FAMILIES = ("models/model.h", "models/builder.h")

# What the files of a folder may not reach, directly or through other headers, although it comes
# before them.
HIDDEN = {
    "backends/cpu/": ("backends/vulkan/",),
    "backends/vulkan/": ("backends/cpu/",),
    "backends/split/": BACK_ENDS,
    "models/": ("backends/",),
    "engine/": BACK_ENDS + FAMILIES,
    "engine/kv_cache/": ("engine/load/", "engine/memory/", "engine/images/"),
    "chat/": BACK_ENDS + FAMILIES,
    "hub/": BACK_ENDS + FAMILIES,
    "server/": BACK_ENDS + FAMILIES,
}

# What they may not include themselves. They still reach it through the model's own header.
INDIRECT_ONLY = {
    "chat/": ("plan/", "backends/"),
    "hub/": ("plan/", "backends/"),
    "server/": ("quant/", "checkpoint/", "plan/", "backends/"),
}

# These choose a model's family: to load it, or to check it before its download.
LOADERS = {
    "engine/load/model.c",
    "engine/embeddings/embedder.c",
    "engine/speculative/choose.c",
    "engine/images/tower.c",
    "hub/preview.c",
}

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def is_barred(rules: dict[str, tuple[str, ...]], source: str, header: str) -> bool:
    return any(source.startswith(key) and header.startswith(rules[key]) for key in rules)


def direct_fault(source: str, header: str) -> str | None:
    layer, target = source.split("/")[0], header.split("/")[0]
    if layer not in LAYERS:
        return f"{layer}/ is not a known layer"
    if ".." in header:
        return "name headers from the source root"
    points_down = target in LAYERS and LAYERS.index(target) > LAYERS.index(layer)
    if points_down or is_barred(INDIRECT_ONLY, source, header):
        return f"{layer}/ may not include {target}/"
    return None


def chains(source: str, includes: dict[str, list[str]]) -> Iterator[list[str]]:
    """The shortest chain of includes to each header that the source reaches."""
    seen, queue = {source}, [[source]]
    for chain in queue:
        for header in includes.get(chain[-1], []):
            if header not in seen:
                seen.add(header)
                queue.append([*chain, header])
                yield queue[-1]


def faults(source: str, includes: dict[str, list[str]]) -> Iterator[str]:
    for header in includes[source]:
        if reason := direct_fault(source, header):
            yield f"{source}: {header}: {reason}"
    for chain in chains(source, includes):
        is_allowed = source in LOADERS and chain[-1] in FAMILIES
        if is_barred(HIDDEN, source, chain[-1]) and not is_allowed:
            yield f"{' -> '.join(chain)}: this header is hidden from the first file's folder"


def main() -> int:
    root = Path(sys.argv[1])
    includes = {
        path.relative_to(root).as_posix(): INCLUDE.findall(path.read_text(encoding="utf-8"))
        for path in sorted(root.rglob("*.[ch]"))
    }
    found = [fault for source in includes for fault in faults(source, includes)]
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
