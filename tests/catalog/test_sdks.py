import asyncio
import json

import anthropic
import openai
import pytest

from stubble import Catalog, Conversation
from stubble.catalog.translation import stand_in_name
from stubble.integrations.anthropic import StubbleMiddleware
from stubble.integrations.openai import StubbleWrapper
from tests.catalog import play
from tests.catalog.agent import DeferringAnthropic
from tests.catalog.material import tool
from tests.catalog.play import FIRST, SECOND, refund_order
from tests.fakes import FAKES, Call, Reply, serve
from tests.loop import dumped

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def run_tool(name, arguments):
    return refund_order(**json.loads(arguments)) if name == "refund_order" else ""


@pytest.mark.parametrize("thread", [{}, {"thread": False}], ids=["thread", "whole history"])
def test_anthropics_tool_runner(config, sources, thread):
    refund = anthropic.beta_tool(refund_order)
    middleware = StubbleMiddleware(config, catalog=Catalog(**sources | {"tools": [refund, *sources["tools"][1:]]}))
    with serve(DeferringAnthropic(play.script(by_name=False))) as api:
        client = anthropic.Anthropic(base_url=api.base_url, api_key="unused", middleware=[middleware])
        settings = {"model": api.model, "max_tokens": 1000, "tools": [refund, *middleware.catalog_tools()], **thread}
        history = [{"role": "user", "content": FIRST}]
        reply = client.beta.messages.tool_runner(messages=history, **settings).until_done()
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": SECOND}]
        client.beta.messages.tool_runner(messages=history, **settings).until_done()
    play.check(api, by_name=False)


@pytest.mark.parametrize("way", ["create", "stream", "async stream"])
def test_chat_completions_show_ordinary_calls(config, sources, chat_api, way):
    chat_api.script, history = play.script(by_name=True), [{"role": "user", "content": FIRST}]
    access, request = {"base_url": chat_api.base_url, "api_key": "unused"}, {"model": chat_api.model}

    async def ask_async(wrapper):
        async with wrapper.wrap(openai.AsyncOpenAI(**access)) as client:
            stream = client.chat.completions.stream(messages=history, **request)
            async with stream as events:
                return await events.get_final_completion()

    def ask():
        # Each request goes through another worker.
        wrapper = StubbleWrapper(config, catalog=Catalog(**sources))
        completions = wrapper.wrap(openai.OpenAI(**access)).chat.completions
        if way == "stream":
            with completions.stream(messages=history, **request) as events:
                return events.get_final_completion()
        return completions.create(messages=history, **request) if way == "create" else asyncio.run(ask_async(wrapper))

    for number in range(4):
        message = ask().choices[0].message
        calls = [(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or ()]
        written = [{"id": id_, "type": "function", "function": {"name": n, "arguments": a}} for id_, n, a in calls]
        history += [{"role": "assistant", "content": message.content} | ({"tool_calls": written} if calls else {})]
        history += [{"role": "tool", "tool_call_id": id_, "content": run_tool(*call)} for id_, *call in calls]
        history += [{"role": "user", "content": SECOND}] * (number == 0)
    play.check(chat_api, by_name=True)
    assert "call_tool" not in dumped(history)


def test_a_stream_shows_a_tools_own_name_and_not_its_stand_in(config, chat_api):
    chat_api.script = [Reply(calls=[Call(stand_in_name("files.read"), {"id": "17"})])]
    wrapper = StubbleWrapper(config, catalog=Catalog(tools=[tool("files.read", "Reads.")]))
    completions = wrapper.wrap(openai.OpenAI(base_url=chat_api.base_url, api_key="unused")).chat.completions
    with completions.stream(model=chat_api.model, messages=[{"role": "user", "content": FIRST}]) as events:
        (call,) = events.get_final_completion().choices[0].message.tool_calls
    assert chat_api.requests[0].tools == [stand_in_name("files.read")]
    assert (call.function.name, json.loads(call.function.arguments)) == ("files.read", {"id": "17"})


@pytest.mark.parametrize(("model", "by_name"), [("gpt-6.2-sol", False), ("gpt-5", True)])
def test_responses_that_the_provider_holds(config, sources, responses_api, model, by_name):
    responses_api.script = play.script(by_name=by_name)
    wrapper = StubbleWrapper(config, catalog=Catalog(**sources))
    client = wrapper.wrap(openai.OpenAI(base_url=responses_api.base_url, api_key="unused"))
    response = client.responses.create(model=model, input=FIRST)
    for _ in range(3):
        calls = [item for item in response.output if item.type == "function_call"]
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": run_tool(call.name, call.arguments)}
            for call in calls
        ]
        response = client.responses.create(model=model, input=results or SECOND, previous_response_id=response.id)
    play.check(responses_api, by_name=False)


def test_users_who_open_alike_keep_their_own_memory(config, tmp_path, chat_api):
    clients, history = {}, [{"role": "user", "content": "My parrot?"}]
    for name in ("Polly", "Kiwi"):
        (tmp_path / f"{name}.md").write_text(f"The parrot is {name}.")
        wrapper = StubbleWrapper(config, catalog=Catalog(memory=tmp_path / f"{name}.md"))
        clients[name] = wrapper.wrap(openai.OpenAI(base_url=chat_api.base_url, api_key="unused"))
    for _ in range(2):
        for name, client in clients.items():
            client.chat.completions.create(model=chat_api.model, messages=history)
            assert [each for each in clients if each in dumped(chat_api.requests[-1].body)] == [name]
        history += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Thanks."}]


def test_anthropics_async_runner_knows_the_catalogs_tools(config, sources, anthropic_api):
    middleware = StubbleMiddleware(config, catalog=Catalog(**sources))
    anthropic_api.script = play.script(by_name=False)[1:2]
    client = anthropic.AsyncAnthropic(base_url=anthropic_api.base_url, api_key="unused", middleware=[middleware])
    request = {"model": anthropic_api.model, "max_tokens": 1000, "messages": [{"role": "user", "content": FIRST}]}
    asyncio.run(client.beta.messages.tool_runner(tools=middleware.async_catalog_tools(), **request).until_done())
    assert "by audience" in anthropic_api.requests[-1].results[-1]


def test_googles_sdk_with_its_own_objects(config, sources):
    genai = pytest.importorskip("google.genai")
    conversation, history = Conversation("gemini", config, catalog=Catalog(**sources)), [FIRST]
    with serve(FAKES["gemini"](play.script(by_name=True))) as api:
        client = genai.Client(api_key="unused", vertexai=False, http_options={"base_url": api.base_url})
        settings = genai.types.GenerateContentConfig(system_instruction="Be brief.")
        for number in range(4):
            prepared = conversation.prepare({"model": api.model, "contents": history, "config": settings}, "gemini")
            response = conversation.ordinary_calls(client.models.generate_content(**prepared.request))
            history.append(response.candidates[0].content)
            for call in response.function_calls or ():
                result = {
                    "name": call.name,
                    "id": call.id,
                    "response": {"output": run_tool(call.name, dumped(call.args))},
                }
                history.append(genai.types.Part(function_response=result))
            history += [SECOND] * (number == 0)
    play.check(api, by_name=True)
