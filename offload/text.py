"""Showing untrusted text: readable, serialisable, and never mistaken for stubble's own words."""

import re

_TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,8}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>DEMc])"
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CITATION = re.compile(r"(ref)=(?=[0-9a-z])", re.IGNORECASE)
# A number with a leading zero is an id.
_LINE_NUMBER = re.compile(r" {0,8}(0|[1-9]\d{0,8})(?:\t|→|$)")
_EACH_LINE_NUMBER = re.compile(rf"^{_LINE_NUMBER.pattern}", re.MULTILINE)
_GAP = "\n[… the middle is left out …]\n"


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def serialisable(text: str) -> str:
    """Replace lone surrogates, which no SDK can encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def uncoloured(text: str) -> str:
    """The same lines, without terminal codes and with LF for CRLF."""
    if "\x1b" in text:
        text = _TERMINAL_CODE.sub("", text)
    return text.replace("\r\n", "\n")


def printable(text: str) -> str:
    """Drop colour codes, and spell out every other control character but tab and newline."""
    if text.isprintable():  # Most lines are, and this test is far cheaper than the patterns.
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], uncoloured(text))


def defuse(text: str) -> str:
    """Break up `ref=`, so that quoted output cannot pass for the header of a stub."""
    if "=" not in text:
        return text
    return _CITATION.sub(r"\1\\=", text)


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def shortened(text: str, chars: int) -> str:
    """A long text without its middle, and a line that says so. A question often follows what was pasted."""
    if len(text) <= chars:
        return text
    half = max(1, (chars - len(_GAP)) // 2)
    return text[:half] + _GAP + text[-half:]


def fragment(line: str, width: int) -> str:
    """One line as a terminal would leave it: a progress bar shows its last state."""
    last_state = line.rstrip().rpartition("\r")[2][: width * 8].replace("\b", "").replace("\n", " ")
    return clip(defuse(printable(last_state)), width)


def quote(value: str, width: int = 80) -> str:
    """A value on one line, for a header or a message."""
    return "'" + fragment(" ".join(value[: width * 8].split()), width) + "'"


def split_lines(text: str) -> list[str]:
    """Split at newlines only, so that line numbers agree with grep and sed."""
    return text.removesuffix("\n").split("\n") if text else []


def count_lines(text: str) -> int:
    lines = text.count("\n")
    if text and not text.endswith("\n"):
        lines += 1
    return lines


def line_number(line: str) -> int | None:
    """The number that a file-reading tool put before the line."""
    match = _LINE_NUMBER.match(line)
    return int(match[1]) if match else None


def split_line_number(line: str) -> tuple[int | None, str]:
    """Part a line from its `line_number`."""
    match = _LINE_NUMBER.match(line)
    return (int(match[1]), line[match.end() :]) if match else (None, line)


def without_line_numbers(text: str) -> str:
    """A file's own text, if a file-reading tool has numbered its lines."""
    first = line_number(text)
    if first is None or line_number(text[text.find("\n") + 1 :]) != first + 1:
        return text
    return _EACH_LINE_NUMBER.sub("", text)


def counted(number: int, noun: str, plural: str = "") -> str:
    if number == 1:
        return f"{number} {noun}"
    return f"{number} {plural or noun + 's'}"
