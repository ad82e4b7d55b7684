"""`wp` is adjit, or Warp if BENCHMARK_LIBRARY says so: one source serves both."""

import importlib
import os
from typing import Any

wp: Any = importlib.import_module(os.environ.get("BENCHMARK_LIBRARY", "adjit"))

if wp.__name__ == "warp":
    wp.init()
