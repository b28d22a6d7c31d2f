"""The locations of the benchmarks' corpora, networks and feature cache."""

import os
from pathlib import Path

from platformdirs import user_cache_dir

SHARED = Path(os.environ.get("TALKPRINT_SHARED", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"
MODELS = Path(os.environ.get("TALKPRINT_MODELS", SHARED / "models"))
CACHE = Path(os.environ.get("TALKPRINT_CACHE") or user_cache_dir("talkprint"))
