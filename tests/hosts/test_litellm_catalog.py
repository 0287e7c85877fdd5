import asyncio
import json

import pytest

from stubble import Catalog
from tests.catalog import play
from tests.catalog.conftest import sources  # noqa: F401
from tests.catalog.play import FIRST, SECOND, refund_order
from tests.hosts.routes import route

litellm = pytest.importorskip("litellm")
from stubble.integrations.litellm import StubbleCallback  # noqa: E402


@pytest.mark.parametrize("api", ["anthropic_api", "chat_api"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_catalog_gives_ordinary_calls(request, api, is_async, config):
    api, history = request.getfixturevalue(api), [{"role": "user", "content": FIRST}]
    api.script = play.script(by_name=True)
    stubble = StubbleCallback(config, catalog=Catalog(**request.getfixturevalue("sources")))
    stubble.install()
    try:
        for number in range(4):
            arguments = route(api) | {"messages": history}
            response = asyncio.run(litellm.acompletion(**arguments)) if is_async else litellm.completion(**arguments)
            history.append(message := response.choices[0].message)
            for call in message.tool_calls or ():
                is_known = call.function.name == "refund_order"
                result = refund_order(**json.loads(call.function.arguments)) if is_known else "Unknown tool."
                history.append({"role": "tool", "tool_call_id": call.id, "content": result})
            history += [{"role": "user", "content": SECOND}] * (number == 0)
    finally:
        stubble.uninstall()
    play.check(api, by_name=True)
