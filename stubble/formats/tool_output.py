"""Whatever a Python tool returns, as the text of a result."""

import subprocess
from typing import Any

from masking import process_text
from offload.output import check_size
from stubble.formats.plain import dumps, plain


def text_of(output: Any) -> str:
    if isinstance(output, subprocess.CompletedProcess):
        stderr = None if output.stderr is None else text_of(output.stderr)
        return process_text(output.returncode, text_of(output.stdout or ""), stderr)
    if isinstance(output, bytes | bytearray):
        output = output.decode(errors="backslashreplace")
    text = output if isinstance(output, str) else _as_json(output)
    check_size(text)
    return text


def _as_json(output: Any) -> str:
    try:
        return dumps(plain(output))
    except TypeError:  # JSON has no form for keys such as dates or tuples.
        return str(output)
