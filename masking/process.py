"""A command's exit code and stderr, in the forms that hosts write them into a result."""

import re
from typing import NamedTuple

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
_OUTPUT_FIELDS = ("stdout", "stderr", "output")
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
    return _json_status(result.text)


def _json_status(text: str) -> Status:
    """A script prints one object for each command that it ran. The first command that failed speaks for them all."""
    from_script = text.startswith("Script ")
    if not (from_script or text.startswith("{")) or not any(f'"{name}"' in text for name in _OUTPUT_FIELDS):
        return _NOT_SAID
    try:
        value = parse_document(text)
    except (ValueError, LimitExceeded):
        return _NOT_SAID
    if not (from_script and isinstance(value, list)):
        return _object_status(value)
    statuses = [_object_status(each) for each in value]
    failed = [each for each in statuses if each.exit_code]
    succeeded = [each for each in statuses if each.exit_code == 0]
    return (failed or succeeded or statuses or [_NOT_SAID])[0]


def _object_status(value: object) -> Status:
    # Without a command's output beside it, an exit code is data that the tool fetched, such as a CI job's.
    if not isinstance(value, dict) or not any(name in value for name in _OUTPUT_FIELDS):
        return _NOT_SAID
    fields = value
    if isinstance(value.get("metadata"), dict):
        fields = {**value["metadata"], **value}
    codes = [fields[name] for name in _EXIT_CODE_FIELDS if type(fields.get(name)) is int]
    stderr = fields.get("stderr")
    return Status(codes[0] if codes else None, stderr if isinstance(stderr, str) else None)
