"""Every setting. Code comes first, then `STUBBLE_*` variables, then `stubble.toml` or `[tool.stubble]`."""

from stubble.config.settings import Config
from stubble.presets import PRESETS

__all__ = ["PRESETS", "Config"]
