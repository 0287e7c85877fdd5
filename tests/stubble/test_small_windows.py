"""In a local model's small window the thresholds scale down, so that most calls still reuse the cache."""

import pytest

from stubble import Config
from tests.host import Host

CALLS = 24


@pytest.mark.parametrize("window", [4000, 8000, 16_000])
@pytest.mark.parametrize("sizes", [[150], [400], [900], [1800], [60, 700, 250, 3000]], ids=str)
def test_at_most_a_quarter_of_the_calls_edit_the_history(window, sizes):
    host = Host(Config(models={"local": {"window": window}}), "openai-chat", model="local")
    host.fake.window = window
    for n in range(CALLS):
        host.read(sizes[n % len(sizes)])
    assert not host.fake.rejections
    assert sum(report.edited for report in host.reports) <= CALLS / 4
