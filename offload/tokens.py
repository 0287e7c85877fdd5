"""A fast estimate of a text's size in `o200k_base` tokens, with no vocabulary."""

import math
import string

from offload.text import to_bytes


def _classes(members: dict[str, bytes | range]) -> bytes:
    table = bytearray(b"." * 256)
    for symbol, values in members.items():
        for value in values:
            table[value] = ord(symbol)
    return bytes(table)


# Each byte becomes the symbol of its class; 2, 3 and 4 are the first bytes of UTF-8 sequences of that length.
_BYTE_CLASS = _classes(
    {
        "a": string.ascii_lowercase.encode(),
        "A": string.ascii_uppercase.encode(),
        "0": string.digits.encode(),
        " ": b" \t\r",
        "n": b"\n",
        "_": range(0x80, 0xC0),
        "2": range(0xC0, 0xE0),
        "3": range(0xE0, 0xF0),
        "4": range(0xF0, 0x100),
    }
)
_CONSONANTS = _classes({"c": b"bcdfghjklmnpqrstvwxz"})

# Tokens start where the class changes. Least-squares weights over source code, prose in seven languages, JSON,
# logs, listings and base64.
_TOKENS_PER_PATTERN = {
    b"a": 0.062, b"A": 0.233, b"0": 0.335, b".": 0.13, b" ": 0.008, b"n": 1.908,
    b"2": 0.315, b"3": 0.685, b"4": 1.881,
    b" a": 0.75, b".a": 0.899, b"0a": 1.464, b"Aa": 0.685, b"0A": 2.782, b"A0": 1.341,
    b" 0": 1.948, b".0": 0.301, b" .": 0.696, b"0.": 0.833,
    b"nnnn": -7.38,  # A run of blank lines is far fewer tokens than as many lines of text.
}  # fmt: skip
_TOKENS_PER_CONSONANT_RUN = 3.66
_TOKENS_PER_UNBROKEN_RUN = 4

_SAMPLES = 256
_SAMPLE_CHARS = 2048


def estimate_tokens(text: str) -> int:
    """Texts over half a million characters are estimated from evenly spaced samples."""
    if len(text) <= _SAMPLES * _SAMPLE_CHARS:
        return math.ceil(_weigh(text))
    starts = range(0, len(text), len(text) // _SAMPLES)
    sample = "".join(text[start : start + _SAMPLE_CHARS] for start in starts)
    return math.ceil(_weigh(sample) * len(text) / len(sample))


def _weigh(text: str) -> float:
    data = to_bytes(text)
    classes = data.translate(_BYTE_CLASS)
    tokens = sum(weight * classes.count(pattern) for pattern, weight in _TOKENS_PER_PATTERN.items())
    # Four consonants in a row mark an id or a hash, unless they are one letter repeated as filler.
    runs = data.translate(_CONSONANTS).count(b"cccc")
    unbroken = classes.count(b"a" * 32)
    return tokens + _TOKENS_PER_CONSONANT_RUN * max(0, runs - 8 * unbroken) + _TOKENS_PER_UNBROKEN_RUN * unbroken
