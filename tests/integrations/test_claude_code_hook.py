"""The hook's answers to single events. `test_claude_code_cli.py` shows that Claude Code accepts them."""

import asyncio

import pytest

from stubble import Conversation
from stubble.integrations.claude_code import OffloadHook
from tests.loop import lines_of, refs_in

LOG = lines_of(30_000)
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


@pytest.fixture
def replacement(config):
    def replace(tool, response, arguments=None, session="session"):
        event = {"session_id": session, "tool_name": tool, "tool_input": arguments or {}, "tool_response": response}
        reply = asyncio.run(OffloadHook(config)(event, None, {"signal": None}))
        return reply["hookSpecificOutput"]["updatedToolOutput"] if reply else None

    return replace


@pytest.fixture
def original(config):
    return lambda replaced: Conversation("session", config).original(refs_in(replaced)[0])


def test_both_streams_of_a_command_are_stored(replacement, original):
    replaced = replacement("Bash", {"stdout": "started", "stderr": LOG, "interrupted": True})
    assert (replaced["stderr"], replaced["interrupted"]) == ("", True)
    assert original(replaced) == f"started\n{LOG}"


def test_a_read_from_the_middle_keeps_the_files_line_numbers(replacement, original):
    replaced = replacement("Read", {"type": "text", "file": {"content": LOG, "startLine": 100}})
    assert original(replaced).startswith("100\tfile line 1 ")


def test_only_the_text_of_mcp_blocks_is_replaced(replacement, original):
    preview, image = replacement(
        "mcp__shop__page", [{"type": "text", "text": LOG}, IMAGE, {"type": "text", "text": "end"}]
    )
    assert (original(preview), image) == (f"{LOG}\nend", IMAGE)


@pytest.mark.parametrize(
    ("tool", "response"),
    [
        ("Bash", {"stdout": "short \ud800"}),
        ("Bash", {"stdout": LOG, "isImage": True}),
        ("Bash", LOG),
        ("Read", {"type": "image", "file": {"base64": LOG}}),
        ("Write", {"type": "create", "content": LOG}),
        ("mcp__shop__page", [IMAGE]),
        ("mcp__stubble__read_output", [{"type": "text", "text": LOG}]),
    ],
    ids=["small", "image from a command", "other shape", "image file", "other tool", "no text", "page"],
)
def test_what_is_left_alone(replacement, config, tool, response):
    assert replacement(tool, response) is None
    assert not config.directory.exists()


@pytest.mark.parametrize("session", ["session", "forked"])
def test_reading_a_stored_file_is_not_offloaded_again(replacement, config, session):
    replacement("Bash", {"stdout": LOG})
    (stored,) = config.directory.glob("*/*.txt")
    assert replacement("Read", {"type": "text", "file": {"content": LOG}}, {"file_path": str(stored)}, session) is None
    assert replacement("Bash", {"stdout": LOG}, {"command": f"cat {stored.name}"}, session) is None


def test_a_read_that_the_server_missed_is_answered_only_from_the_events_session(replacement, config):
    arguments = {"ref": refs_in(replacement("Bash", {"stdout": LOG}))[0], "lines": "9"}
    missed = [{"type": "text", "text": Conversation("stale", config).read_output(arguments)}]
    assert "9: file line 9 " in replacement("mcp__stubble__read_output", missed, arguments)[0]["text"]
    assert replacement("mcp__stubble__read_output", missed, arguments, "another") is None


def test_a_failure_leaves_the_result_and_is_logged(replacement, tmp_path, caplog):
    assert replacement("Bash", {"stdout": LOG, "persistedOutputPath": str(tmp_path / "gone.txt")}) is None
    assert "the hook failed" in caplog.text
