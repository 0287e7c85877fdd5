"""A tool's result, with the call that it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

COMMAND = ("command", "cmd", "commands")
_PATH_ARGUMENTS = ("file_path", "filePath", "path", "notebook_path", "filename", "file", "target_file", "absolute_path")


@dataclass(frozen=True, slots=True)
class Result:
    """`exit_code`, `stderr` and `refused` are for hosts that give them apart from the text.

    `failure_is_flagged` says that the host sets `failed` when a call fails. Some formats have no such flag.
    """

    tool: str
    arguments: Any
    text: str
    failed: bool = False
    exit_code: int | None = None
    stderr: str | None = None
    images: int = 0
    failure_is_flagged: bool = True
    refused: bool = False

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

    @property
    def command(self) -> str:
        """Empty if the call gave none. Of a command that starts a shell, such as `bash -lc ...`, only its script."""
        match self.argument(*COMMAND):
            case str(command) | [_, "-c" | "-lc", str(command)]:
                return command
            case list(words):
                return " ".join(map(str, words))
        return ""
