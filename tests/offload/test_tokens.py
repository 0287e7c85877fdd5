import base64
import json
import random
import string

import pytest

from offload import estimate_tokens

SAMPLES = {
    "prose": "The store keeps each output in a plain file, so that an agent can search it with ordinary tools. " * 200,
    "code": "def total(items):\n    return sum(item.price * item.count for item in items)\n\n\n" * 200,
    "json": json.dumps([{"id": n, "name": f"user {n}", "active": n % 2 == 0} for n in range(500)]),
    "log": "".join(f"2026-03-01 12:00:{n % 60:02} INFO worker-{n} finished job in {n}ms\n" for n in range(500)),
    "base64": base64.b64encode(random.Random(1).randbytes(30_000)).decode(),
    "chinese": "这个程序把很大的输出保存到文件里面以后可以再读取它们" * 3000,
    "spaces": " " * 1_000_000,
    "newlines": "\n" * 100_000,
}
# Counted with tiktoken's o200k_base.
TRUE_COUNTS = {
    "prose": 4201,
    "code": 3400,
    "json": 9501,
    "log": 11500,
    "base64": 27294,
    "chinese": 48001,
    "spaces": 7813,
    "newlines": 6250,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_estimate_is_near_the_true_count(name):
    assert estimate_tokens(SAMPLES[name]) == pytest.approx(TRUE_COUNTS[name], rel=0.35)


def test_a_sampled_text_is_estimated_like_its_parts():
    part = SAMPLES["log"] + SAMPLES["prose"]
    assert estimate_tokens(part * 100) == pytest.approx(estimate_tokens(part) * 100, rel=0.05)


@pytest.mark.parametrize("text", ["a", "\x00", "\ud800", "🙂", "<|endoftext|>", "\n\n\n\n"])
def test_any_text_counts_for_something(text):
    assert 0 < estimate_tokens(text) < 12


def test_no_text_is_no_tokens():
    assert estimate_tokens("") == 0


def drawn(first, last, count=2000):
    return "".join(map(chr, random.Random(1).choices(range(first, last), k=count)))


def in_lines(alphabet, width):
    pick = random.Random(1).choices
    return "\n".join("".join(pick(alphabet, k=width)) for _ in range(50))


DENSE = {
    "dna": in_lines("acgt", 60),
    "protein": in_lines("ACDEFGHIKLMNPQRSTVWY", 80),
    "punctuation": in_lines(string.punctuation, 100),
    "rare han": drawn(0x4E00, 0x9FA0),
    "han extension b": drawn(0x20000, 0x2A000),
    "rare hangul": drawn(0xAC00, 0xD7A0),
    "ethiopic": drawn(0x1200, 0x1248),
    "cherokee": drawn(0x13A0, 0x13F0),
    "lao": drawn(0x0E94, 0x0EA0),
    "thaana": drawn(0x0780, 0x07A5),
    "braille": drawn(0x2800, 0x2900),
}
# Counted with tiktoken's o200k_base.
DENSE_COUNTS = {
    "dna": 1477,
    "protein": 2269,
    "punctuation": 3353,
    "rare han": 3824,
    "han extension b": 7918,
    "rare hangul": 4517,
    "ethiopic": 4000,
    "cherokee": 6000,
    "lao": 3846,
    "thaana": 4000,
    "braille": 5925,
}


@pytest.mark.parametrize("name", DENSE)
def test_dense_text_is_not_undercounted(name):
    assert 0.9 < estimate_tokens(DENSE[name]) / DENSE_COUNTS[name] < 1.25


@pytest.mark.parametrize("filler", ["-" * 80, "|:---------" * 8, "a" * 80])
def test_a_long_run_of_filler_is_not_taken_for_data(filler):
    assert estimate_tokens(filler) < len(filler) / 4
