"""The few things that a simulation has to spell in each wire format: a request, a response and a tool's use."""

from collections.abc import Sequence
from functools import reduce

from cachestake.adapters.blocks import blocks_of
from stubble.formats import FORMATS, FormatName
from stubble.formats.gemini_arguments import parts_of
from stubble.formats.logged import Head
from stubble.formats.plain import Json, dumps
from stubble.replay.transcript import Transcript

_MAX_OUTPUT = 8192


def messages_field(format: str) -> str:
    return {"openai-responses": "input", "gemini": "contents"}.get(format, "messages")


def head(format: FormatName, logged: Head) -> Json:
    """The fields of a request that hold its system prompt and its tools."""
    spelling = FORMATS[format]
    fields: Json = {}
    if format == "openai-responses" and logged.system:
        fields["instructions"] = "\n".join(logged.system)
    elif format != "openai-chat":  # Its system prompt is one of the messages.
        fields = reduce(spelling.with_instructions, logged.system, fields)
    return spelling.with_tools(fields, (), [spelling.tool(tool) for tool in logged.tools])


def request(transcript: Transcript, model: str, history: Sequence[Json]) -> Json:
    body = dict(transcript.head)
    if transcript.format == "anthropic":  # The only format that requires a limit.
        body["max_tokens"] = _MAX_OUTPUT
    body["modelId" if transcript.format == "bedrock" else "model"] = model
    return {**body, messages_field(transcript.format): list(history)}


def with_text(format: FormatName, reply: Sequence[Json], text: str) -> list[Json]:
    """A copy of the reply that says `text` as well, at a place where the provider would accept it."""
    if format == "openai-responses":
        # Nothing may come between reasoning and the item that it led to.
        return [{"role": "assistant", "content": text}, *reply]
    *earlier, last = reply
    if format == "gemini":
        return [*earlier, {**last, "parts": [{"text": text}, *parts_of(last)]}]
    content = last.get("content") or []
    if isinstance(content, str):
        return [*earlier, {**last, "content": f"{content}\n\n{text}"}]
    # Thinking must come first and calls last.
    calls = (index for index, block in enumerate(content) if block.get("type") == "tool_use" or "toolUse" in block)
    place = next(calls, len(content))
    block = {"text": text} if format == "bedrock" else {"type": "text", "text": text}
    return [*earlier, {**last, "content": [*content[:place], block, *content[place:]]}]


def response(
    format: FormatName, reply: Sequence[Json], *, prompt: int, output: int, read: int = 0, written: int = 0
) -> Json:
    details = {"cached_tokens": read, "cache_write_tokens": written}
    match format:
        case "anthropic":
            cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            blocks = [block for message in reply for block in blocks_of(message)]
            usage = {"input_tokens": prompt - read - written, "output_tokens": output}
            return {"content": blocks, "usage": usage | cached}
        case "openai-chat":
            usage = {"prompt_tokens": prompt, "completion_tokens": output}
            return {"choices": [{"message": reply[-1]}], "usage": {**usage, "prompt_tokens_details": details}}
        case "openai-responses":
            usage = {"input_tokens": prompt, "output_tokens": output}
            return {"output": list(reply), "usage": {**usage, "input_tokens_details": details}}
        case "bedrock":
            cached = {"cacheReadInputTokens": read, "cacheWriteInputTokens": written}
            usage = {"inputTokens": prompt - read - written, "outputTokens": output}
            return {"output": {"message": reply[-1]}, "usage": usage | cached}
        case "gemini":
            usage = {"promptTokenCount": prompt, "candidatesTokenCount": output, "cachedContentTokenCount": read}
            return {"candidates": [{"content": reply[-1]}], "usageMetadata": usage}


def exchange(format: FormatName, call_id: str, tool: str, arguments: Json, result: str) -> tuple[Json, Json]:
    """The message that calls a tool, and the one that holds its result."""
    function = {"name": tool, "arguments": dumps(arguments)}
    match format:
        case "anthropic":
            return (
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": call_id, "name": tool, "input": arguments}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": result}]},
            )
        case "openai-chat":
            return (
                {"role": "assistant", "tool_calls": [{"type": "function", "id": call_id, "function": function}]},
                {"role": "tool", "tool_call_id": call_id, "content": result},
            )
        case "openai-responses":
            return (
                {"type": "function_call", "call_id": call_id, **function},
                {"type": "function_call_output", "call_id": call_id, "output": result},
            )
        case "bedrock":
            call = {"toolUseId": call_id, "name": tool, "input": arguments}
            answer = {"toolUseId": call_id, "content": [{"text": result}]}
            return (
                {"role": "assistant", "content": [{"toolUse": call}]},
                {"role": "user", "content": [{"toolResult": answer}]},
            )
        case "gemini":
            named = {"id": call_id, "name": tool}
            return (
                {"role": "model", "parts": [{"functionCall": {**named, "args": arguments}}]},
                {"role": "user", "parts": [{"functionResponse": {**named, "response": {"output": result}}}]},
            )
