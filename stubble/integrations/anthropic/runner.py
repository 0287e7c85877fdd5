"""stubble's tools in the form that Anthropic's tool runner can run."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from contextvars import ContextVar
from typing import cast

from anthropic.lib.tools import (
    BetaAsyncBuiltinFunctionTool,
    BetaBuiltinFunctionTool,
    BetaFunctionToolResultType,
    ToolError,
)
from anthropic.types.beta import BetaToolParam

from cachestake.adapters.blocks import blocks_of
from offload import tool_definition
from offload.tool_name import TOOL_NAME
from stubble.catalog.wording import PLACEHOLDER
from stubble.formats.plain import Json
from stubble.integrations.pool import Pool
from stubble.threads import in_thread

_MOST_OPEN_CALLS = 4096

last_conversation: ContextVar[str | None] = ContextVar("stubble_last_conversation", default=None)


class OpenCalls:
    """The calls to `read_output` that await a result, by which a tool finds its conversation.

    The runner gives a tool nothing but its arguments. The caller's context cannot be relied on alone: a sub-agent may
    have run in it since, and a web server may resume a runner in a new one. It only decides between equal calls.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._calls: OrderedDict[str, tuple[str, object]] = OrderedDict()
        self._lock = threading.Lock()

    def open(self, conversation_id: str, response: Json) -> None:
        with self._lock:
            for block in _blocks([response], "tool_use"):
                if block.get("name") == TOOL_NAME:
                    self._calls[block["id"]] = (conversation_id, block.get("input"))
            while len(self._calls) > _MOST_OPEN_CALLS:
                self._calls.popitem(last=False)

    def close(self, request: Json) -> None:
        # A system message may follow the results.
        with self._lock:
            for block in _blocks(request["messages"][-2:], "tool_result"):
                self._calls.pop(block["tool_use_id"], None)

    def answer(self, arguments: object) -> BetaFunctionToolResultType:
        with self._lock:
            askers = {conversation_id for conversation_id, asked in self._calls.values() if asked == arguments}
        if (last := last_conversation.get()) in askers:
            askers = {last}
        if len(askers) != 1:
            raise ToolError("This call could not be traced to its conversation. Repeat it alone, with a new range.")
        content: BetaFunctionToolResultType = self._pool.conversation(askers.pop()).read_output_content(arguments)
        return content


class ReadOutput(BetaBuiltinFunctionTool):
    def __init__(self, calls: OpenCalls) -> None:
        self._calls = calls

    def to_dict(self) -> BetaToolParam:
        return cast(BetaToolParam, tool_definition())

    def call(self, input: object) -> BetaFunctionToolResultType:
        return self._calls.answer(input)


class AsyncReadOutput(BetaAsyncBuiltinFunctionTool):
    def __init__(self, calls: OpenCalls) -> None:
        self._calls = calls

    def to_dict(self) -> BetaToolParam:
        return cast(BetaToolParam, tool_definition())

    async def call(self, input: object) -> BetaFunctionToolResultType:
        return await in_thread(self._calls.answer, input)


class CatalogTool(BetaBuiltinFunctionTool):
    """One of the tools that a catalog adds. `prepare` writes the real result."""

    def __init__(self, definition: Json) -> None:
        self._definition = definition

    def to_dict(self) -> BetaToolParam:
        return cast(BetaToolParam, self._definition)

    def call(self, input: object) -> BetaFunctionToolResultType:
        return PLACEHOLDER


class AsyncCatalogTool(BetaAsyncBuiltinFunctionTool):
    def __init__(self, definition: Json) -> None:
        self._definition = definition

    def to_dict(self) -> BetaToolParam:
        return cast(BetaToolParam, self._definition)

    async def call(self, input: object) -> BetaFunctionToolResultType:
        return PLACEHOLDER


def _blocks(messages: Iterable[Json], kind: str) -> list[Json]:
    return [block for message in messages for block in blocks_of(message) if block.get("type") == kind]
