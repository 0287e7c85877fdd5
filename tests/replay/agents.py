"""One short conversation, as each agent would log it: a question, a command and its output, then an answer."""

import json

from tests.replay.recordings import stamp

MODEL = "gpt-5.5"
START = 1_772_359_200  # The time of stamp(0).
ASK, LOOK, OUTPUT, ANSWER = "What is here?", "I will look.", "café.txt", "One file."
ARGUMENTS = {"command": "ls"}
CALL = {"type": "function", "id": "a", "function": {"name": "bash", "arguments": json.dumps(ARGUMENTS)}}
LOOKING = {"role": "assistant", "content": LOOK, "tool_calls": [CALL]}
ANSWERING = {"role": "assistant", "content": ANSWER}


def response(message, prompt, cached):
    usage = {"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}}
    return {"id": f"response {prompt}", "model": MODEL, "choices": [{"message": message}], "usage": usage}


def swe_agent():
    history = [
        {"role": "user", "content": [{"type": "text", "text": ASK, "cache_control": {"type": "ephemeral"}}]},
        {**LOOKING, "thought": LOOK, "action": "ls"},
        {"role": "tool", "content": OUTPUT, "tool_call_ids": ["a"]},
        ANSWERING,
    ]
    return {"trajectory": [], "history": history, "replay_config": json.dumps({"agent": {"model": {"name": MODEL}}})}


def mini_swe_agent():
    messages = [
        {"role": "user", "content": ASK},
        {**LOOKING, "extra": {"response": response(LOOKING, 2000, 0), "timestamp": START}},
        {"role": "tool", "tool_call_id": "a", "content": OUTPUT, "extra": {"timestamp": START + 7}},
        {**ANSWERING, "extra": {"response": response(ANSWERING, 2100, 1920), "timestamp": START + 9}},
        {"role": "exit", "content": "Submitted"},
    ]
    return {"info": {}, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}


def event(number, source, **fields):
    return {"id": number, "timestamp": stamp(number), "source": source, **fields}


def openhands():
    look = {"tool_call_id": "a", "model_response": response(LOOKING, 2000, 0)}
    finish = {"tool_call_id": "b", "model_response": response(ANSWERING, 2100, 1920)}
    shown = {"formatted_output_and_error": OUTPUT}
    return [
        event(0, "user", action="message", args={"content": ASK}),
        event(1, "environment", observation="agent_state_changed", content=""),
        event(2, "agent", action="run", args=ARGUMENTS, tool_call_metadata=look),
        event(7, "agent", observation="run", cause=2, content="For the screen.", extras=shown, tool_call_metadata=look),
        event(9, "agent", action="finish", args={}, tool_call_metadata=finish),
    ]


def atif():
    look = {
        "message": LOOK,
        "tool_calls": [{"tool_call_id": "a", "function_name": "bash", "arguments": ARGUMENTS}],
        "observation": {"results": [{"source_call_id": "a", "content": OUTPUT}]},
        "metrics": {"prompt_tokens": 2000, "cached_tokens": 0},
    }
    answer = {"message": [{"type": "text", "text": ANSWER}], "metrics": {"prompt_tokens": 2100, "cached_tokens": 1920}}
    steps = [
        {"source": "user", "message": ASK},
        {"source": "agent", "timestamp": stamp(0), **look},
        {"source": "agent", "timestamp": stamp(7), **answer},
    ]
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "any", "model_name": MODEL}, "steps": steps}


def opencode_message(role, second, *parts, **info):
    numbered = [{"id": f"prt_{number}", **part} for number, part in enumerate(parts)]
    return {"info": {"role": role, "time": {"created": 1000 * (START + second)}, **info}, "parts": numbered[::-1]}


def opencode():
    use = {"type": "tool", "tool": "bash", "callID": "a", "state": {"input": ARGUMENTS, "output": OUTPUT}}
    cold, warm = {"input": 2000}, {"input": 180, "cache": {"read": 1920, "write": 0}}
    messages = [
        opencode_message("user", 0, {"type": "text", "text": ASK}, summary={"diffs": []}),
        opencode_message("assistant", 0, {"type": "text", "text": LOOK}, use, modelID=MODEL, tokens=cold),
        opencode_message("assistant", 5, modelID=MODEL, error={"name": "APIError"}),
        opencode_message("assistant", 7, {"type": "text", "text": ANSWER}, modelID=MODEL, tokens=warm),
    ]
    return {"info": {"id": "ses_1"}, "messages": messages}


def pi_row(number, parent, **fields):
    kind = {} if "type" in fields else {"type": "message"}
    body = {"message": fields} if kind else fields
    return {"id": str(number), "parentId": parent and str(parent), "timestamp": stamp(number - 1), **kind, **body}


def pi():
    look = [{"type": "text", "text": LOOK}, {"type": "toolCall", "id": "a", "name": "bash", "arguments": ARGUMENTS}]
    return [
        {"type": "session", "version": 3, "id": "s", "timestamp": stamp(0)},
        pi_row(1, None, role="user", content=ASK),
        pi_row(2, 1, role="assistant", content=look, model=MODEL, usage={"input": 2000}),
        pi_row(8, 2, role="toolResult", toolCallId="a", content=[{"type": "text", "text": OUTPUT}]),
        pi_row(9, 8, role="assistant", content=ANSWER, model=MODEL, usage={"input": 180, "cacheRead": 1920}),
    ]


def gemini_cli():
    output = [{"functionResponse": {"id": "a", "name": "bash", "response": {"output": OUTPUT}}}]
    use = {"id": "a", "name": "bash", "args": ARGUMENTS, "result": output, "timestamp": stamp(7)}
    messages = [
        {"type": "user", "content": [{"text": ASK}]},
        {"type": "gemini", "content": LOOK, "model": MODEL, "tokens": {"input": 2000}},
        {"type": "info", "content": "An update is available."},
        {"type": "gemini", "content": "", "model": MODEL, "tokens": {"input": 0}, "toolCalls": [use]},
        {"type": "gemini", "content": ANSWER, "model": MODEL, "tokens": {"input": 2100, "cached": 1920}},
    ]
    numbered = [{"id": f"m{number}", "timestamp": stamp(number), **each} for number, each in enumerate(messages)]
    return {"sessionId": "s", "projectHash": "p", "messages": numbered}


DOCUMENTS = [swe_agent, mini_swe_agent, openhands, atif, opencode, gemini_cli]
