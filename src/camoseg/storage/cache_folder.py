"""Where camoseg keeps files that it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    given = os.environ.get("CAMOSEG_CACHE") or platformdirs.user_cache_dir("camoseg")
    return Path(given).expanduser().absolute()
