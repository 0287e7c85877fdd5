"""A command's exit code and stderr, in the forms that hosts write them into a result."""

import re
from typing import Any, NamedTuple

from masking import wordings
from masking.result import Result
from offload.errors import LimitExceeded
from offload.json_shape import parse_document
from offload.text import count_lines, counted, split_lines

_OWN_STATUS = re.compile(r"Exit code (-?\d{1,10}), stderr: (?:none|last (\d{1,10}) lines?)$", re.MULTILINE)
# Claude Code opens with the status. Codex puts it in a header ahead of the output.
_HOST_STATUS = re.compile(
    r"(?:Error: )?Exit code:? (-?\d{1,10})\r?$"
    r"|(?:(?:Command|Chunk ID|Wall time): .*\n){1,3}Process exited with code (-?\d{1,10})$",
    re.MULTILINE,
)
_CLOSING_CHARS = 300
_OUTPUT_FIELDS = ("stdout", "output", "stderr")
_EXIT_CODE_FIELDS = ("exit_code", "exitCode", "returncode", "return_code")


class Status(NamedTuple):
    """None stands for what the tool did not say."""

    exit_code: int | None
    stderr: str | None


_NOT_SAID = Status(None, None)


def process_text(exit_code: int, stdout: str, stderr: str | None) -> str:
    """A finished command as one text. The status comes first, where the command's own output cannot forge it."""
    if stderr is None:
        return f"Exit code {exit_code}\n{stdout}"
    if not stderr:
        return f"Exit code {exit_code}, stderr: none\n{stdout}"
    gap = "\n" if stdout and not stdout.endswith("\n") else ""
    return f"Exit code {exit_code}, stderr: last {counted(count_lines(stderr), 'line')}\n{stdout}{gap}{stderr}"


def status(result: Result) -> Status:
    if result.exit_code is not None or result.stderr is not None:
        return Status(result.exit_code, result.stderr)
    if match := _OWN_STATUS.match(result.text):
        stderr_lines = split_lines(result.text)[-int(match[2]) :] if match[2] else []
        return Status(int(match[1]), "\n".join(stderr_lines))
    if match := _HOST_STATUS.match(result.text):
        return Status(int(match[1] or match[2]), None)
    if match := wordings.CLOSING_EXIT_CODE.search(result.text[-_CLOSING_CHARS:]):
        return Status(int(match[match.lastindex or 1]), None)
    # A script may run several commands. The first that failed speaks for them all.
    statuses = [_object_status(each) for each in _command_objects(result.text)]
    failed = [each for each in statuses if each.exit_code]
    succeeded = [each for each in statuses if each.exit_code == 0]
    return (failed or succeeded or statuses or [_NOT_SAID])[0]


def printed(result: Result) -> str:
    """What the last command printed, where a host gives that inside JSON. Otherwise the result's text."""
    for command in reversed(_command_objects(result.text)):
        return next((text for name in _OUTPUT_FIELDS if isinstance(text := command.get(name), str) and text), "")
    return result.text


def _command_objects(text: str) -> list[dict[str, Any]]:
    """A script prints one object for each command that it ran."""
    from_script = text.startswith("Script ")
    if not (from_script or text.startswith("{")) or not any(f'"{name}"' in text for name in _OUTPUT_FIELDS):
        return []
    try:
        value = parse_document(text)
    except (ValueError, LimitExceeded):
        return []
    values = value if from_script and isinstance(value, list) else [value]
    # Without a command's output beside it, an exit code is data that the tool fetched, such as a CI job's.
    return [each for each in values if isinstance(each, dict) and any(name in each for name in _OUTPUT_FIELDS)]


def _object_status(fields: dict[str, Any]) -> Status:
    if isinstance(fields.get("metadata"), dict):
        fields = {**fields["metadata"], **fields}
    codes = [fields[name] for name in _EXIT_CODE_FIELDS if type(fields.get(name)) is int]
    stderr = fields.get("stderr")
    return Status(codes[0] if codes else None, stderr if isinstance(stderr, str) else None)
