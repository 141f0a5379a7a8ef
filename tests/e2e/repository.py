"""Where the repository is, and what the tests borrow from its benchmarks."""

import runpy
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
read_messages = runpy.run_path(str(ROOT / "bench" / "cache.py"))["read_messages"]
