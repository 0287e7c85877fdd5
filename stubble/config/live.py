"""Settings that follow their files, for a proxy that runs for hours or weeks."""

import logging
from collections.abc import Mapping
from typing import Any

from stubble.config.settings import Config, file_settings
from stubble.errors import ConfigError
from stubble.settings_file import find_settings

logger = logging.getLogger("stubble")

# The installed proxy serves every project, also one that was just cloned. So a project may only shape its own prompts:
# it cannot move the store, shrink it, start a download, or stall the others with a regular expression.
_OPEN_TO_PROJECTS = {
    *("mode", "holdout", "preset", "budget", "compacts_at", "models", "ttl", "notice"),
    *("offload_over", "offload_reads_over", "parallel_budget", "preview_chars", "skip_repeats", "keep_names"),
    *("bands", "clear_at_least", "keep", "spare", "keep_files", "recap", "pin", "exclude_tools", "tool_kinds"),
    *("thinking", "clearing", "server_compaction", "summary_instructions", "tool_bands", "tool_offload_over"),
}


class LiveConfig:
    """Gives the same `Config` object until a file says something else. A broken file leaves the last good one.

    `given` wins over the files. The store stays that of `first`, which is the one that the client may read.
    """

    def __init__(self, first: Config, given: Mapping[str, Any]) -> None:
        self._first = first
        self._given = {**given, "directory": first.directory, "redis_url": first.redis_url}
        self._latest: dict[str, tuple[object, Config]] = {}

    def current(self) -> Config:
        return self._refreshed("", self._first)

    def of_project(self, folder: str) -> Config:
        """The settings for a project other than the working folder's, less those that are not a project's to set."""
        return self._refreshed(folder, self.current())

    def _refreshed(self, project: str, fallback: Config) -> Config:
        known, config = self._latest.get(project, (None, fallback))
        found: object = None
        path, own = None, dict[str, Any]()
        try:
            # Reading two small files costs less than a millisecond, and misses no edit, as comparing their times can.
            if project:
                path, own = find_settings(project)
            found = (own, file_settings())
            if found != known:
                config = Config(**(_allowed(own, path) | self._given))
        except (ConfigError, ValueError) as error:
            found = found or str(error)
            if found != known:
                logger.warning("The settings for %s stay as they were. %s", project or "the proxy", error)
        self._latest[project] = (found, config)
        return config


def _allowed(settings: Mapping[str, Any], path: str | None) -> dict[str, Any]:
    if refused := sorted(settings.keys() - _OPEN_TO_PROJECTS):
        logger.warning("The installed proxy does not take these from %s: %s.", path, ", ".join(refused))
    return {name: value for name, value in settings.items() if name in _OPEN_TO_PROJECTS}
