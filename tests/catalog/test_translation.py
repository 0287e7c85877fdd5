import re

import pytest
from google.genai import types
from jsonschema import Draft202012Validator
from mcp.types import Tool

from stubble import Catalog, Conversation
from stubble.catalog import injector
from stubble.ledger.records import ToolSet
from tests.catalog.agent import Agent
from tests.catalog.material import TOOLS, tool
from tests.fakes import Call
from tests.loop import FORMATS, dumped

HELLO = [{"role": "user", "content": "Hello."}]
REQUESTS = {
    "anthropic": {"model": "claude-opus-5-6", "max_tokens": 10, "messages": HELLO},
    "openai-chat": {"model": "gpt-5.6", "messages": HELLO},
    "gemini": {"model": "gemini-4-argon", "contents": [{"parts": [{"text": "Hello."}]}], "safetySettings": []},
}
GEMINIS = {
    "name": "tag",
    "parameters": {
        "type": "OBJECT",
        "property_ordering": ["type"],
        "properties": {
            "type": {"type": "STRING", "enum": ["STRING"], "nullable": True},
            "min_items": {"any_of": [{"type": "ARRAY", "items": {"type": "INTEGER"}, "max_items": "2"}]},
        },
    },
}
PLAIN = {
    "type": "object",
    "properties": {
        "type": {"type": ["string", "null"], "enum": ["STRING", None]},
        "min_items": {"anyOf": [{"type": "array", "items": {"type": "integer"}, "maxItems": 2}]},
    },
}


def sent(config, format, definition):
    conversation = Conversation("tools", config, catalog=Catalog(tools=[definition]))
    (written,) = conversation.prepare(REQUESTS[format], format).request["tools"]
    return written.get("function") or written.get("functionDeclarations", [written])[0]


@pytest.mark.parametrize("definition", [GEMINIS, types.Tool(function_declarations=[GEMINIS])])
def test_geminis_schema_becomes_json_schema(config, definition):
    assert sent(config, "anthropic", definition)["input_schema"] == PLAIN


def test_a_found_tool_is_shown_in_json_schema(config):
    agent = Agent(config, "openai-chat", {"tools": [*TOOLS, GEMINIS]})
    agent.use_own("search_tools", query="tag")
    agent.chat()
    assert '"type": "integer"' in agent.seen[0]


@pytest.mark.parametrize(
    ("format", "definition"), [("gemini", GEMINIS), ("anthropic", TOOLS[0] | {"name": "1" * 100, "strict": True})]
)
def test_a_tool_that_the_provider_accepts_is_left_as_it_is(config, format, definition):
    assert sent(config, format, definition) == definition


@pytest.mark.parametrize(
    "argument", [{"type": "object", "additionalProperties": False}, {"type": ["string", "null"]}, {"enum": [1, 2]}]
)
def test_gemini_gets_json_schema_in_the_field_that_takes_it(config, argument):
    schema = {"type": "object", "properties": {"a": argument}}
    written = sent(config, "gemini", {"name": "a", "description": "A.", "parameters": schema})
    assert written == {"name": "a", "description": "A.", "parametersJsonSchema": schema}


def test_the_other_fields_of_an_mcp_tool_are_left_out(config):
    assert sent(config, "anthropic", Tool(**TOOLS[0], title="Refund").model_dump()) == TOOLS[0]


def test_openai_is_told_of_properties_and_items(config):
    schema = {"type": "object", "additionalProperties": {"type": "array"}}
    written = sent(config, "openai-chat", {"name": "a", "inputSchema": schema})["parameters"]
    assert (written["properties"], written["additionalProperties"]["items"]) == ({}, {})


def test_an_argument_whose_name_claude_refuses_keeps_its_name_and_its_rules(config):
    arguments = {"limit": {"type": "integer"}, "filter[app id]": {"type": "string"}, "$top": {"type": "integer"}}
    schema = {"type": "object", "properties": arguments, "required": ["$top"], "additionalProperties": False}
    definition = {"name": "apps", "inputSchema": schema}
    written = sent(config, "anthropic", definition)["input_schema"]
    assert list(written["properties"]) == ["limit"]
    is_valid = Draft202012Validator(written).is_valid
    assert is_valid({"$top": 3, "filter[app id]": "a"})
    assert not any(map(is_valid, [{}, {"$top": "3"}, {"$top": 3, "filtera": "a"}]))
    assert sent(config, "openai-chat", definition)["parameters"] == schema


def test_a_schema_has_a_plain_object_at_its_top(config):
    either = {"oneOf": [{"$ref": "#/$defs/ById"}, {"properties": {"email": {}}, "required": ["email"]}]}
    schema = {"$ref": "#/$defs/Who", "$defs": {"Who": either, "ById": {"properties": {"id": {}}}}}
    written = sent(config, "anthropic", {"name": "a", "inputSchema": schema})["input_schema"]
    assert written.keys() == {"$defs", "description", "properties", "type"}
    assert written["properties"].keys() == {"id", "email"}
    assert '"required": ["email"]' in written["description"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("others", [0, len(TOOLS)])
def test_a_name_that_the_provider_refuses_has_a_stand_in(config, format, others):
    agent = Agent(config, format, {"tools": [tool("files/read", "Reads."), *TOOLS[:others]]})
    if others and format not in ("anthropic", "openai-responses"):
        agent.sources["pinned"] = "files/read"
        agent.restart()
    elif others:
        agent.use_own("search_tools", query="files/read")
    agent.chat()
    (stand_in,) = set(re.findall(r"files_read_\w+", dumped(agent.prepared.request)))
    agent.say("Read it.")
    agent.parallel([Call(stand_in, {"id": "1"})], ["Read."])
    agent.history[-3:] = agent.conversation.ordinary_calls(agent.history[-3:])
    assert stand_in not in dumped(agent.history)
    agent.chat()
    assert '"name": "files/read"' not in dumped(agent.prepared.request)
    assert not agent.edits
    assert not any(request.dropped_thinking for request in agent.fake.requests)


def test_a_conversation_that_began_without_translation_keeps_its_tools(config, monkeypatch):
    definition = GEMINIS | {"name": "a.b"}
    with monkeypatch.context() as earlier:
        earlier.setattr(injector, "ToolSet", lambda translates, **fields: ToolSet(**fields))
        first = sent(config, "openai-chat", definition)
    assert (first["name"], first["parameters"]) == ("a.b", GEMINIS["parameters"])
    assert sent(config, "openai-chat", definition) == first


@pytest.mark.parametrize(
    "cache", [{"cachedContent": "c/1"}, {"config": types.GenerateContentConfig(cached_content="c/1")}]
)
def test_no_tool_is_added_beside_geminis_cache(config, sources, caplog, cache):
    conversation = Conversation("cached", config, catalog=Catalog(**sources))
    request = {"model": "gemini-4-argon", "contents": "How do I do a rollback?"} | cache
    for _ in range(2):
        prepared = conversation.prepare(request, "gemini").request
    assert prepared | {"contents": ""} == request | {"contents": ""}
    assert ("make unship" in str(prepared), "release-notes" in str(prepared)) == (True, False)
    assert caplog.text.count("cachedContent") == 1
