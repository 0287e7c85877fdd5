"""A fast estimate of a text's size in `o200k_base` tokens, with no vocabulary."""

import math
import re
import string
from bisect import bisect_right
from functools import lru_cache

from offload.text import from_bytes, to_bytes


def _classes(members: dict[str, bytes | range]) -> bytes:
    table = bytearray(b"." * 256)
    for symbol, values in members.items():
        for value in values:
            table[value] = ord(symbol)
    return bytes(table)


# Each byte becomes the symbol of its class; _ is part of a character outside ASCII.
_BYTE_CLASS = _classes(
    {
        "a": string.ascii_lowercase.encode(),
        "A": string.ascii_uppercase.encode(),
        "0": string.digits.encode(),
        " ": b" \t\r",
        "n": b"\n",
        "_": range(0x80, 0x100),
    }
)
_CONSONANTS = _classes({"c": b"bcdfghjklmnpqrstvwxz"})

# Tokens start where the class changes. Least-squares weights over source code, prose in seven languages, JSON,
# logs, listings and base64.
_TOKENS_PER_CLASS = {"a": 0.062, "A": 0.233, "0": 0.335, ".": 0.13, " ": 0.008, "n": 1.908, "_": 0}
_TOKENS_PER_PAIR = {
    " a": 0.75, ".a": 0.899, "0a": 1.464, "Aa": 0.685, "0A": 2.782, "A0": 1.341,
    " 0": 1.948, ".0": 0.301, " .": 0.696, "0.": 0.833,
}  # fmt: skip
_TOKENS_PER_FOUR_NEWLINES = -7.38  # A run of blank lines is far fewer tokens than as many lines of text.
_TOKENS_PER_CONSONANT_RUN = 3.66
_TOKENS_PER_UNBROKEN_RUN = 4

# A long run of one class is either filler, which is cheap, or data such as DNA, which is dear. The number of different
# characters at its start tells which. For each class: that number, and the tokens for each character of data.
_LONG_RUN = 32
_DATA_RUNS = {b"a": (4, 0.53), b"A": (4, 0.55), b".": (9, 0.68)}
_RUN_OF = {symbol: re.compile(re.escape(symbol) + b"+") for symbol in _DATA_RUNS}

# Tokens for each character outside ASCII, by the first code point of each range, measured on translated program
# messages. None marks scripts that the vocabulary hardly knows, which take a token for each of their bytes.
_TOKENS_PER_CHARACTER = {
    0x0080: 0.315, 0x0100: 1.5, 0x0250: None,  # Latin
    0x0370: 0.45, 0x0400: 0.315, 0x0452: 1.5,  # Greek, Russian, other Cyrillic
    0x0530: 0.42, 0x0591: None, 0x05D0: 0.47,  # Armenian, Hebrew points and letters
    0x0600: 0.42, 0x064B: 1.0, 0x0700: 2.2, 0x0800: None,  # Arabic and its marks, Syriac and Thaana
    0x0900: 0.685, 0x0A00: 0.8, 0x0A80: 0.685, 0x0B00: 1.25, 0x0B80: 0.685,  # The scripts of India, and Thai
    0x0E80: 2.1, 0x0F00: 1.7, 0x1000: 0.685, 0x1100: None,  # Lao, Tibetan, Burmese and Georgian
    0x1200: 2.35, 0x1380: None, 0x1780: 0.685, 0x1800: None,  # Ethiopic, Khmer
    0x1E00: 2.0, 0x1EA0: 0.685, 0x1F00: 2.2,  # Rare Latin, Vietnamese, ancient Greek
    0x2000: 0.685, 0x2070: 2.0, 0x2190: 0.685, 0x2200: 2.0, 0x2500: 0.685, 0x2800: None,  # Punctuation and symbols
    0x3000: 0.685, 0x3100: None, 0x4E00: 2.2, 0xA000: None, 0xAC00: 2.5, 0xD7B0: None,  # Kana, rare Han, rare Hangul
    0xFE00: 0.685, 0xFE10: None, 0xFF00: 0.685, 0xFF21: 2.0, 0xFFF0: 0.685,  # Emoji selectors, wide and narrow forms
    0x10000: None, 0x1F000: 1.881, 0x1FB00: None,  # Emoji
}  # fmt: skip
_RANGE_STARTS = list(_TOKENS_PER_CHARACTER)
_TOKENS_PER_EVERYDAY_CHARACTER = 0.8
# National standards put the Han and Hangul characters of everyday use together, between these codes.
_EVERYDAY_CODES = {
    "gb2312": (b"\xb0\xa1", b"\xd7\xf9"),
    "shift_jis": (b"\x88\x9f", b"\x98\x72"),
    "euc_kr": (b"\xb0\xa1", b"\xc8\xfe"),
}
_ASCII = bytes(range(0x80))
_LATER_BYTES = bytes(range(0x80, 0xC0))

# For `_weigh_classes`. A pair of classes is numbered as two hexadecimal digits, and its weight is in thousandths. A
# table for `translate` holds only bytes, so each weight is split into its high byte and its low byte.
_SYMBOLS = "_aA0. n"
_CLASS_NUMBER = bytes.maketrans(_SYMBOLS.encode(), bytes(range(len(_SYMBOLS))))
_PAIR_WEIGHTS = {
    16 * first + second: round(1000 * (_TOKENS_PER_CLASS[symbol] + _TOKENS_PER_PAIR.get(before + symbol, 0)))
    for first, before in enumerate(_SYMBOLS)
    for second, symbol in enumerate(_SYMBOLS)
}
_HIGH_BYTE = bytes(_PAIR_WEIGHTS.get(pair, 0) // 256 for pair in range(256))
_LOW_BYTE = bytes(_PAIR_WEIGHTS.get(pair, 0) % 256 for pair in range(256))
_LIGHT_PAIRS = bytes(pair for pair in range(256) if not _HIGH_BYTE[pair])

_SAMPLES = 256
_SAMPLE_CHARS = 2048


def estimate_tokens(text: str) -> int:
    """Texts over half a million characters are estimated from evenly spaced samples."""
    if not text:  # Many blocks have no text, and weighing nothing is not free.
        return 0
    if len(text) <= _SAMPLES * _SAMPLE_CHARS:
        return math.ceil(_weigh(text))
    starts = range(0, len(text), len(text) // _SAMPLES)
    sample = "".join(text[start : start + _SAMPLE_CHARS] for start in starts)
    return math.ceil(_weigh(sample) * len(text) / len(sample))


def _weigh(text: str) -> float:
    data = to_bytes(text)
    if text.isascii():
        return _weigh_ascii(data)
    others = from_bytes(data.translate(None, _ASCII))
    # Looking up every character would be slow. The step is odd, so that it does not keep time with pairs.
    sample = others[:: math.isqrt(len(others) // 4) | 1]
    # The first byte of each character stays, to keep the ASCII on either side of it apart.
    return _weigh_ascii(data.translate(None, _LATER_BYTES)) + sum(map(_tokens_for, sample)) * len(others) / len(sample)


def _weigh_ascii(data: bytes) -> float:
    classes, tokens, has_long_run = data.translate(_BYTE_CLASS), 0.0, False
    for symbol in _DATA_RUNS:
        if symbol * _LONG_RUN in classes:
            has_long_run = True
            rest = _without_data_runs(data, classes, symbol)
            if removed := len(data) - len(rest):
                data, classes, tokens = rest, rest.translate(_BYTE_CLASS), tokens + removed * _DATA_RUNS[symbol][1]
    tokens += _weigh_classes(classes) + _TOKENS_PER_FOUR_NEWLINES * classes.count(b"nnnn")
    # Four consonants in a row mark an id or a hash, unless they are one letter repeated as filler.
    runs = data.translate(_CONSONANTS).count(b"cccc")
    unbroken = classes.count(b"a" * _LONG_RUN) if has_long_run else 0
    return tokens + _TOKENS_PER_CONSONANT_RUN * max(0, runs - 8 * unbroken) + _TOKENS_PER_UNBROKEN_RUN * unbroken


def _weigh_classes(classes: bytes) -> float:
    """The weight of each byte's class, and of the pair that it makes with the class before it.

    Counting each class and pair in turn would take three times as long, and all that stubble reads is counted.
    """
    numbers = int.from_bytes(classes.translate(_CLASS_NUMBER), "big")
    # Moving the whole text on by half a byte puts each class's number in the high digit of the next byte.
    pairs = (numbers | numbers >> 4).to_bytes(len(classes), "big")
    return (256 * sum(pairs.translate(_HIGH_BYTE, delete=_LIGHT_PAIRS)) + sum(pairs.translate(_LOW_BYTE))) / 1000


def _without_data_runs(data: bytes, classes: bytes, symbol: bytes) -> bytes:
    needle, variety, run_at = symbol * _LONG_RUN, _DATA_RUNS[symbol][0], _RUN_OF[symbol].match
    kept, kept_from, end = [], 0, 0
    while (start := classes.find(needle, end)) >= 0 and (run := run_at(classes, start)):
        end = run.end()
        if len(set(data[start : start + _LONG_RUN])) >= variety:
            kept.append(data[kept_from:start])
            kept_from = end
    return b"".join([*kept, data[kept_from:]])


@lru_cache(maxsize=32_768)
def _tokens_for(character: str) -> float:
    if "\u4e00" <= character < "\ud7b0" and _is_everyday(character):
        return _TOKENS_PER_EVERYDAY_CHARACTER
    start = _RANGE_STARTS[bisect_right(_RANGE_STARTS, ord(character)) - 1]
    return _TOKENS_PER_CHARACTER[start] or len(to_bytes(character))


def _is_everyday(character: str) -> bool:
    return any(low <= character.encode(codec, "ignore") <= high for codec, (low, high) in _EVERYDAY_CODES.items())
