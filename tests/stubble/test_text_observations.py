"""A tool's output that comes as the user's text is treated as any result, and a person's words never are."""

import pytest

from stubble import Config
from tests.host import Host
from tests.loop import dumped, lines_of, reachable_text


def observation(n, tokens):
    return f"<returncode>0</returncode>\n<output>\n{lines_of(tokens, f'out{n}')}\n</output>"


def act(host, text, thought="Look."):
    """The model writes a command, and the host answers with this text."""
    report = host.ask(f"{thought}\n```bash\ncat part{len(host.reports)}.txt\n```")
    host.say(text)
    return report


def sent(host):
    return dumped(host.prepared.request)


def escaped(text):
    return dumped(text)[1:-1]


@pytest.mark.parametrize("feed_back", [False, True])
def test_observations_are_offloaded_masked_and_trimmed_and_nothing_is_lost(format, feed_back):
    host = Host(Config(budget=8000, offload_over=2000), format, feed_back=feed_back)
    texts = [observation(n, 3000 if n == 1 else 600) for n in range(18)]
    for n, text in enumerate(texts):
        act(host, text, lines_of(10 if n < 12 else 1100, "thought"))
    host.ask()
    assert host.reports[2].offloaded
    assert {edit.kind for edit in host.edits} == {"mask", "trim"}
    assert "Fix the failing build." in sent(host)
    reachable = reachable_text(host.conversation, host.prepared.request)
    assert all(text in reachable or escaped(text) in reachable for text in texts)


def test_a_preview_names_the_command_and_keeps_what_a_person_added(format):
    host = Host(Config(offload_over=2000), format)
    act(host, f"{observation(0, 3000)}\nPlease leave the tests alone.")
    [ref] = host.ask().offloaded
    assert "cat part0.txt" in sent(host).partition("offloaded")[0].rpartition("[")[2]
    assert "Please leave the tests alone." in sent(host)
    assert host.conversation.original(ref) == observation(0, 3000)


@pytest.mark.parametrize("follows_an_action", [True, False])
def test_a_person_s_message_is_neither_offloaded_nor_masked(format, follows_an_action):
    host = Host(Config(budget=12_000, offload_over=2000), format)
    if follows_an_action:
        act(host, words := lines_of(3000, "my notes"))
    else:
        host.ask("What did it print?")
        host.say(words := observation("pasted", 3000))
    while not act(host, observation(len(host.reports), 900)).masked:
        pass
    assert escaped(words) in sent(host)


@pytest.mark.parametrize(
    ("setting", "text", "is_result"),
    [
        ("off", observation(0, 3000), False),
        ("auto", f"TOOL SAID\n{lines_of(3000)}", False),
        ("TOOL SAID\n", f"TOOL SAID\n{lines_of(3000)}", True),
        ("TOOL SAID\n", observation(0, 3000), True),
    ],
    ids=["off", "unknown shape", "own pattern", "own pattern and known shape"],
)
def test_the_setting_says_what_is_an_observation(setting, text, is_result):
    host = Host(Config(offload_over=2000, observations=setting))
    act(host, text)
    assert bool(host.ask().offloaded) == is_result
    assert (escaped(text) in sent(host)) != is_result
