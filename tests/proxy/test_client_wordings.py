"""What a person tells a real client stays in the prompt, in whatever words that client passes it on."""

from functools import partial

import pytest

from stubble import Config, Conversation
from tests.fakes import FAKES, Call, Reply
from tests.loop import lines_of
from tests.proxy import client_words
from tests.proxy.real_clients import Machine, needs
from tests.steering import texts_in

SONNET = "claude-sonnet-4-6"
CLIENTS = {
    "Claude Code on Sonnet": ("claude", partial(client_words.claude_code, model=SONNET), "anthropic"),
    "Claude Code on Opus": ("claude", client_words.claude_code, "anthropic"),
    "Agent SDK": ("claude", partial(client_words.claude_code, model=SONNET, terminal=False), "anthropic"),
    "Codex": ("codex", client_words.codex, "openai-responses"),
    "Gemini CLI": ("gemini", client_words.gemini_cli, "gemini"),
    "opencode": ("opencode", client_words.opencode, "anthropic"),
}


def missing_from(request, run):
    sent = "\n".join(texts_in(request))
    return [text for text in (client_words.TASK, *run.typed.values(), *run.written.values()) if text not in sent]


def exchange(format, remark, output):
    fake = FAKES[format]([Reply(remark, calls=[Call("Bash", {"command": "make"}, f"call_{output.split()[0]}")])])
    opening = {"role": "user", "parts": [{"text": "Go."}]} if format == "gemini" else {"role": "user", "content": "Go."}
    request = {"model": fake.model, key_of(format): [opening]} | ({"max_tokens": 9000} if format == "anthropic" else {})
    return fake.turn(fake.send(request), [output])


def key_of(format):
    return {"openai-responses": "input", "gemini": "contents"}.get(format, "messages")


@pytest.mark.parametrize("name", [pytest.param(name, marks=needs(client)) for name, (client, *_) in CLIENTS.items()])
def test_a_real_client_s_history_keeps_its_words_when_it_is_masked_and_cut(tmp_path, config, name):
    _, play, format = CLIENTS[name]
    run = play(Machine(tmp_path))
    conversation = Conversation("shop", config.replace(preset="careful", budget=run.request.tokens + 30_000))
    request, key, edits = dict(run.body), key_of(format), []
    for step in range(60):
        remark = lines_of(5000 if "mask" in edits else 10, f"remark{step}")
        request[key] = [*request[key], *exchange(format, remark, lines_of(3000, f"log{step}"))]
        prepared = conversation.prepare(request, format)
        edits += [edit.kind for edit in prepared.report.edits]
        assert missing_from(prepared.request[key], run) == []
        if edits.count("trim") == 2:
            break
    assert (edits[0], edits.count("trim")) == ("mask", 2)
    [note] = [text for text in texts_in(prepared.request) if "removed to make room | " in text]
    # The Agent SDK's refusals look like any other error.
    assert f"'rm audit.txt', {'failed' if name == 'Agent SDK' else 'refused by the user'}" in note


@needs("claude")
def test_claude_code_keeps_the_user_s_words_through_a_run_that_is_masked_and_trimmed(tmp_path):
    machine = Machine(tmp_path)
    run = client_words.claude_code(machine, SONNET, 60, "40k")
    log = Conversation(run.request.headers["x-claude-code-session-id"], Config(directory=machine.store)).log()
    assert {"mask", "trim"} <= {event.kind for event in log}
    assert missing_from(run.body["messages"], run) == []
    [note] = [text for text in texts_in(run.body) if "removed to make room | " in text]
    assert run.typed["mid_turn"] in note
    assert run.typed["refusal"] in note
    assert "'rm audit.txt', refused by the user" in note
