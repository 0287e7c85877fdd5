import base64
import json
import random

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
