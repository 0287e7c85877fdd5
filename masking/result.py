"""A tool's result, with the call that it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

COMMAND = ("command", "cmd", "commands")
_PATH_ARGUMENTS = ("file_path", "filePath", "path", "notebook_path", "filename", "file", "target_file", "absolute_path")


@dataclass(frozen=True, slots=True)
class Result:
    """`exit_code` and `stderr` are for hosts that give them apart from the text."""

    tool: str
    arguments: Any
    text: str
    failed: bool = False
    exit_code: int | None = None
    stderr: str | None = None
    images: int = 0

    def argument(self, *names: str) -> Any:
        """The first of `names` that the call gave."""
        if isinstance(self.arguments, Mapping):
            for name in names:
                if (value := self.arguments.get(name)) is not None:
                    return value
        return None

    @property
    def path(self) -> str:
        path = self.argument(*_PATH_ARGUMENTS)
        return path if isinstance(path, str) else ""
