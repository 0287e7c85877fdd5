import json

import pytest

from stubble import Config
from stubble.formats import FORMATS
from stubble.replay import ReplayError, Stubble, WholeHistory, compare, simulate
from stubble.replay.meter import text_of
from tests.replay import agents
from tests.replay.agents import ANSWER, ASK, LOOK, OUTPUT, event, opencode_message, pi_row
from tests.replay.recordings import read, script_of, write_lines

CONVERSATION = [[ASK], [OUTPUT]]


@pytest.fixture
def load(tmp_path):
    def read_rows(*rows):
        (transcript,), warnings = read(write_lines(tmp_path / "t.jsonl", rows))
        assert warnings == []
        return transcript

    return read_rows


def blocks(transcript, messages):
    return [block for message in messages for block in FORMATS[transcript.format].read(message).blocks]


def heard(transcript):
    """The texts that each call added to the history, leaving out tool calls."""
    return [[text_of(b) for b in blocks(transcript, call.added) if b.kind != "call"] for call in transcript.calls]


@pytest.mark.parametrize("agent", [*agents.DOCUMENTS, agents.pi])
def test_each_agents_file_gives_the_same_conversation_with_its_times_and_usage(tmp_path, agent):
    if agent is agents.pi:
        write_lines(tmp_path / "run.jsonl", agent())
    else:
        (tmp_path / "run.traj").write_text(json.dumps(agent(), indent=2))
    (transcript,), warnings = read(tmp_path)
    first, second = transcript.calls
    said, call = blocks(transcript, first.reply)
    assert (warnings, heard(transcript), second.model) == ([], CONVERSATION, agents.MODEL)
    assert (said.text, call.tool, call.arguments) == (LOOK, "bash", agents.ARGUMENTS)
    assert [(block.kind, block.call_id) for block in blocks(transcript, second.added)] == [("result", call.call_id)]
    if agent is not agents.swe_agent:
        assert (first.at, second.at) == (agents.START, agents.START + 7)
        assert (first.recorded_prompt, second.recorded_prompt, second.recorded_cache.read) == (2000, 2100, 1920)
    script = script_of(transcript)
    assert compare(script, Stubble(script.transcript, Config())).with_stubble.calls == 2


@pytest.mark.parametrize("agent", agents.DOCUMENTS)
def test_a_wrong_entry_is_named(tmp_path, agent):
    text = json.dumps(agent()).replace(json.dumps(ASK), "7")
    (tmp_path / "run.json").write_text(text.replace(json.dumps(LOOK), "7").replace(json.dumps(ANSWER), "7"))
    with pytest.raises(ReplayError, match=r"run\.json, line 1"):
        read(tmp_path / "run.json")


def test_a_worked_example_is_history_and_text_observations_stay_user_messages(load):
    history = [
        {"role": "user", "content": "An example.", "is_demo": True},
        {"role": "assistant", "content": "```\npwd\n```", "is_demo": True},
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": "```\nls\n```"},
        {"role": "user", "content": OUTPUT, "message_type": "observation"},
        agents.ANSWERING,
    ]
    first, second = load({"history": history}).calls
    assert (len(first.added), second.added) == (3, [{"role": "user", "content": OUTPUT}])


def test_mini_swe_agent_on_the_responses_api(load):
    call = {"type": "function_call", "call_id": "a", "name": "bash", "arguments": "{}"}
    usage = {"input_tokens": 900, "input_tokens_details": {"cached_tokens": 128}}
    run = agents.mini_swe_agent()
    run["messages"][1:3] = [
        {"object": "response", "model": "gpt-5", "output": [{"type": "reasoning"}, call], "usage": usage},
        {"type": "function_call_output", "call_id": "a", "output": OUTPUT},
    ]
    transcript = load(run)
    first = transcript.calls[0]
    assert (heard(transcript), first.recorded_prompt, first.recorded_cache.read) == (CONVERSATION, 900, 128)


def test_openhands_counts_a_reply_with_two_calls_once_and_answers_both(load):
    events = agents.openhands()
    use = events[2]["tool_call_metadata"]
    use["model_response"]["choices"] = [
        {"message": {**agents.LOOKING, "tool_calls": [agents.CALL, {**agents.CALL, "id": "b"}]}}
    ]
    events.insert(4, event(8, "agent", action="run", args={}, tool_call_metadata={**use, "tool_call_id": "b"}))
    assert heard(load({"instance_id": "1", "history": events})) == [[ASK], [OUTPUT, "Interrupted."]]


def test_openhands_condensation_puts_a_summary_in_place_of_the_forgotten_events(load):
    events = agents.openhands()
    forgets = {"forgotten_events_start_id": 2, "forgotten_events_end_id": 7, "summary": "Looked."}
    events.insert(4, event(8, "agent", action="condensation", args=forgets))
    transcript = load(events)
    assert (transcript.calls[1].restarts, heard(transcript)[1]) == (True, [ASK, "Looked."])


def test_terminus_gets_its_output_as_a_user_message_as_it_really_did(load):
    run = agents.atif()
    run["agent"]["name"] = "terminus-2"
    first, second = load(run).calls
    assert ("tool_calls" in first.reply[0], '"ls"' in first.reply[0]["content"]) == (False, True)
    assert second.added == [{"role": "user", "content": OUTPUT}]


def test_an_atif_summary_restarts_the_history_from_the_task(load):
    run = agents.atif()
    pointer = {"results": [{"subagent_trajectory_ref": [{"session_id": "summary"}]}]}
    run["steps"][2:2] = [{"source": "system", "observation": pointer}, {"source": "user", "message": "Looked."}]
    transcript = load(run)
    assert (transcript.calls[1].restarts, heard(transcript)[1]) == (True, [ASK, "Looked."])


def test_an_opencode_summary_restarts_the_history(load):
    session = agents.opencode()
    session["messages"] += [
        opencode_message("user", 10, {"type": "text", "text": "Sum up."}),
        opencode_message("assistant", 11, {"type": "text", "text": "Looked."}, summary=True),
        opencode_message("user", 12, {"type": "text", "text": "Go on."}),
        opencode_message("assistant", 13, {"type": "text", "text": "Done."}),
    ]
    assert heard(load(session))[2:] == [["Sum up."], ["Sum up.", "Looked.", "Go on."]]


def test_an_older_opencode_message_holds_several_calls(load):
    session = agents.opencode()
    first, _, last = (message["parts"][::-1] for message in session["messages"][1:])
    start, finish = {"type": "step-start"}, {"type": "step-finish", "tokens": {"input": 500}}
    parts = [{**part, "id": f"prt_{n}"} for n, part in enumerate([start, *first, finish, start, *last, finish])]
    session["messages"][1:] = [opencode_message("assistant", 0, *parts)]
    transcript = load(session)
    assert (heard(transcript), transcript.calls[1].recorded_prompt) == (CONVERSATION, 500)


def test_a_pi_fork_rewinds_the_history_and_still_finds_it_in_the_cache(load):
    rows = agents.pi()
    rows[-1]["message"]["usage"] = {"input": 3000}
    rows += [
        pi_row(10, 9, role="user", content="A wrong turn."),
        pi_row(11, 10, role="assistant", content="Lost."),
        pi_row(12, 9, role="user", content="Thanks."),
        pi_row(13, 12, role="assistant", content="Welcome."),
    ]
    transcript = load(*rows)
    assert heard(transcript)[2:] == [["A wrong turn."], [ASK, LOOK, OUTPUT, ANSWER, "Thanks."]]
    assert simulate(script_of(transcript), WholeHistory())[-1].bill.read > 2800


def test_a_pi_compaction_keeps_the_messages_from_the_one_that_it_names(load):
    compaction = pi_row(10, 9, type="compaction", summary="Looked.", firstKeptEntryId="9")
    command = pi_row(11, 10, role="bashExecution", command="pwd", output="/", excludeFromContext=True)
    later = pi_row(12, 11, role="user", content="Go on."), pi_row(13, 12, role="assistant", content="Done.")
    assert heard(load(*agents.pi(), compaction, command, *later))[2] == ["Looked.", ANSWER, "Go on."]


def test_gemini_rows_amend_earlier_ones(load):
    chat = agents.gemini_cli()
    ask, look, _, use, answer = chat.pop("messages")
    (call,) = use["toolCalls"]
    rows = [chat, ask, look, {**look, "toolCalls": [{**call, "result": None}]}]
    rows += [{"$patch": {"id": look["id"], "toolCalls": [{"id": "a", "result": call["result"]}]}}]
    rows += [{"id": "slip", "type": "user", "content": "Oops."}, {"$rewindTo": "slip"}, {"$set": {}}, answer]
    assert heard(load(*rows)) == CONVERSATION
