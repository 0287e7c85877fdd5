"""Runs too long for `Loop`, which copies the whole history on every call."""

import re

from stubble import Conversation
from tests.fakes import Call, FakeAnthropic, Reply
from tests.loop import SYSTEM, dumped, lines_of, reachable_text

FIRST = {"role": "user", "content": "Keep this message."}


def run(config, exchanges):
    """Gives the conversation and its last request. Each exchange is a reply, its results and the user's answer."""
    conversation, fake, history = Conversation("long", config), FakeAnthropic(), [FIRST]
    head = {"model": fake.model, "max_tokens": 1000, "system": SYSTEM, "tools": [conversation.retrieval_tool()]}
    for reply, results, answer in [*exchanges, ("Done.", (), None)]:
        request = conversation.prepare({**head, "messages": history}).request
        fake.script = [reply]
        response = fake.send(request)
        conversation.observe(response)
        assert fake.requests.pop().tokens <= config.budget
        history += fake.turn(response, results) + ([{"role": "user", "content": answer}] if answer else [])
    assert FIRST["content"] in dumped(request["messages"][0])
    return Conversation("long", config), request


def test_five_million_tokens_fit_60_000_and_every_fact_is_found_again(config):
    def exchange(n):
        reply = Reply(lines_of(500, f"said{n}"), "Hm.", [Call(("Read", "Bash", "Grep")[n % 3], {"path": f"f{n}"})])
        return reply, [lines_of((1000, 3000, 6000, 28_000)[n % 4], f"result{n}")], None

    roomy = config.replace(budget=60_000, max_bytes=10**8, max_files=1000)
    conversation, request = run(roomy, map(exchange, range(500)))
    assert len(set(re.findall(r"(?:said|result)\d+ line 12 ", reachable_text(conversation, request)))) == 1000


def test_a_chat_of_1000_turns_fits_32_000(config):
    turns = ((lines_of(300, f"answer{n}"), (), lines_of(100, f"question{n}")) for n in range(1000))
    conversation, request = run(config.replace(budget=32_000), turns)
    assert len(set(re.findall(r"(?:answer|question)\d+ line 2 ", reachable_text(conversation, request)))) == 2000
