"""Every setting. Code comes first, then `STUBBLE_*` variables, then `stubble.toml` or `[tool.stubble]`."""

from stubble.config.settings import PRESETS, Config

__all__ = ["PRESETS", "Config"]
