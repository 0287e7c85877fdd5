import pytest

from stubble import Conversation, InvalidRequest
from tests.catalog.agent import Agent
from tests.loop import FORMATS, Loop, dumped, lines_of, reachable_text, refs_in


def begin_again(loop, name):
    message = loop.conversation.fresh_start(loop.request(), loop.format)
    loop.conversation = Conversation(name, loop.config, clock=loop.clock)
    loop.rewrite_history([message])
    loop.ask()
    return dumped(message)


@pytest.mark.parametrize("format", FORMATS)
def test_the_new_conversation_has_what_matters_and_can_read_the_rest(config, format):
    loop = Loop(config.replace(budget=12_000), format, summarizer=lambda instructions, text: "The linker is at fault.")
    loop.read(9000, "linker")
    loop.use("Edit", {"file_path": "src/flags.py", "old_string": "a", "new_string": "b"}, "Edited.")
    while not loop.ask(lines_of(1500, f"reply{len(loop.reports)}")).suggests_fresh_start:
        assert len(loop.reports) < 60
        loop.say(f"Request {len(loop.reports)}.")
    assert sum(edit.kind == "compact" for edit in loop.edits) == 3
    assert "fresh_start" in str(loop.reports[-1])
    loop.say("Now tag the release.")
    for name in ("second", "third"):
        message = begin_again(loop, name)
        for part in ("Fix the failing build.", "linker is at fault", "+ src/flags.py", "Now tag the release."):
            assert message.count(part) == 1
        assert not loop.reports[-1].suggests_fresh_start
        restarted = Conversation(name, loop.config)
        assert lines_of(9000, "linker") in reachable_text(restarted, message)


def test_reference_material_is_not_taken_for_the_task(config, sources):
    agent = Agent(config, "anthropic", sources | {"pinned": "Safety"})
    agent.chat()
    assert "card number" not in dumped(agent.conversation.fresh_start(agent.request()))


def test_a_lost_store_is_reported(config):
    loop = Loop(config)
    message = loop.conversation.fresh_start(loop.request())
    assert "Fix the failing build." in loop.conversation.original(refs_in(message)[0])
    elsewhere = Conversation("new", config.replace(directory=config.directory / "elsewhere"))
    assert "nothing was copied" in str(elsewhere.prepare(loop.request() | {"messages": [message]}).report)


def test_there_must_be_a_task(config):
    with pytest.raises(InvalidRequest, match="task"):
        Conversation("empty", config).fresh_start({"model": "claude-opus-5-6", "messages": []})
