"""Every setting. Code comes first, then `STUBBLE_*` variables, then the project's file, then the user's."""

from stubble.config.settings import Config
from stubble.presets import PRESETS

__all__ = ["PRESETS", "Config"]
