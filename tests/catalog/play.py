"""One scripted run with a catalog, which every integration is put through."""

from tests.fakes import Call, Reply
from tests.loop import comparable, dumped

FIRST, SECOND = "How do I do a rollback?", "Now repay him."


def refund_order(id: str) -> str:
    """Give a customer their money back."""
    return f"Refunded order {id}."


def script(*, by_name):
    """The first reply calls nothing, so an id that is derived from the messages changes twice."""
    arguments = {"id": "17"}
    found = Call("call_tool", {"name": "refund_order", "arguments": arguments})
    looking = [Call("search_tools", {"query": "refund"}), Call("load_skill", {"name": "release-notes"})]
    return [
        Reply("Run it.", "Easy."),
        Reply(thinking="Look.", calls=looking),
        Reply(thinking="Pay.", calls=[found if by_name else Call("refund_order", arguments)]),
        Reply("Done.", "Finished."),
    ]


def check(api, *, by_name):
    first, *_, last = api.requests
    assert (len(api.requests), api.rejections, last.dropped_thinking) == (4, [], [])
    assert last.results[-1] == "Refunded order 17."
    assert "by audience" in last.results[-2]
    assert first.tools == last.tools
    assert "search_tools" in first.tools
    assert "refund_order" not in first.tools
    key = {"openai-responses": "input", "gemini": "contents"}.get(api.format, "messages")
    sent = dumped(comparable(last.body[key]))
    assert "make unship" in dumped(first.body)
    assert ('"name": "call_tool"' in sent) == by_name
    if not {"thread", "previous_response_id"} & last.body.keys():
        assert sent.startswith(dumped(comparable(first.body[key]))[:-3])
