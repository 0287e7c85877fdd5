"""LangChain's context editing and the pydantic-ai harness, as middleware that `bill.py` can replay through."""

import asyncio
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage
from pydantic_ai import RunContext
from pydantic_ai import messages as pai
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RequestUsage, RunUsage
from pydantic_ai_harness.compaction import ClearToolResults

from stubble.formats import FORMATS
from stubble.formats.neutral import Block, Change, Message, Usage
from stubble.formats.plain import Json
from stubble.replay import Script, Sent, WholeHistory, wire

_WORTH_CLEARING = 0.1


class Rival(ABC):
    """Shows a framework the history as its own messages, and carries what it clears back into the request.

    Recorded call ids can repeat, so the framework gets each result's position as its id.
    """

    placeholder: str

    def __init__(self, script: Script) -> None:
        self.sent: list[Json] = []
        self._format, self._field = FORMATS[script.transcript.format], wire.messages_field(script.transcript.format)
        self._first: Json | None = None
        self._shown = 0
        self._results: dict[str, tuple[int, int]] = {}
        self._ids: dict[str, str] = {}
        self._rewritten: dict[tuple[int, ...], Json | None] = {}
        self.usage = Usage()
        self.history: list[Any] = []

    @abstractmethod
    def translate(self, message: Message, ids: Sequence[str]) -> Iterator[Any]: ...

    @abstractmethod
    def cleared(self) -> Iterator[str]:
        """Runs the framework on `history`, and gives the ids of the results that it would send cleared."""

    def prepare(self, request: Json, now: float) -> Sent:
        messages = list(request[self._field])
        if messages[0] is not self._first:
            self._first, self._shown, self.history, self._rewritten = messages[0], 0, [], {}
        for index in range(self._shown, len(messages)):
            message = self._format.read(messages[index])
            self.history += self.translate(message, [self._id(b, index, n) for n, b in enumerate(message.blocks)])
        self._shown = len(messages)
        blocks = defaultdict(list)
        for index, number in map(self._results.__getitem__, self.cleared()):
            blocks[index].append(number)
        for index, numbers in blocks.items():
            if (key := (index, *numbers)) not in self._rewritten:
                changes = dict.fromkeys(numbers, Change("text and images", self.placeholder))
                self._rewritten[key] = self._format.rewrite(messages[index], changes)
            messages[index] = self._rewritten[key]
        self.sent.append({**request, self._field: messages})
        return WholeHistory().prepare(self.sent[-1], now)

    def observe(self, response: Json) -> None:
        self.usage = self._format.usage(response) or Usage()

    def _id(self, block: Block, index: int, number: int) -> str:
        position = f"{index}.{number}"
        if block.kind == "call":
            self._ids[block.call_id] = position
        elif block.kind == "result":
            position = self._ids.pop(block.call_id, position)
            self._results[position] = index, number
        return position


class LangChain(Rival):
    """Its defaults, whose trigger of 100,000 tokens is half of the default budget."""

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        edit = ClearToolUsesEdit(trigger=script.budget // 2)
        self.placeholder = edit.placeholder
        self._middleware: ContextEditingMiddleware[Any, Any] = ContextEditingMiddleware(edits=[edit])

    def translate(self, message: Message, ids: Sequence[str]) -> Iterator[AnyMessage]:
        blocks = list(zip(message.blocks, ids, strict=True))
        text = "".join(block.text for block in message.blocks if block.kind != "result")
        yield from (ToolMessage(block.text, tool_call_id=id_) for block, id_ in blocks if block.kind == "result")
        if message.role == "assistant":
            calls = [ToolCall(name=b.tool, args=_arguments(b), id=id_) for b, id_ in blocks if b.kind == "call"]
            # The Responses format spreads one reply over several items, which LangChain holds as one message.
            if self.history and isinstance(self.history[-1], AIMessage):
                self.history[-1].content = self.history[-1].text + text
                self.history[-1].tool_calls += calls
            else:
                yield AIMessage(text, tool_calls=calls)
        elif text:
            yield HumanMessage(text)

    def cleared(self) -> Iterator[str]:
        sent: list[AnyMessage] = []

        def model_call(request: ModelRequest[Any]) -> ModelResponse[Any]:
            sent.extend(request.messages)
            return ModelResponse([])

        request: ModelRequest[Any] = ModelRequest(model=FakeListChatModel(responses=[]), messages=self.history)
        self._middleware.wrap_model_call(request, model_call)
        return (m.tool_call_id for m in sent if isinstance(m, ToolMessage) and m.content == self.placeholder)


class PydanticAI(Rival):
    """`ClearToolResults` as the harness's own coding agent sets it, with the budget as the window.

    It also gets the harness's guard for the cache, without which it edits on every call once little is left to clear.
    """

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        least = round(_WORTH_CLEARING * script.budget)
        self._capability = ClearToolResults[None](
            max_fraction=0.7, context_window=script.budget, min_clear_tokens=least
        )
        self.placeholder = self._capability.placeholder
        self._model = TestModel()
        self._run = RunContext(deps=None, model=self._model, usage=RunUsage())

    def translate(self, message: Message, ids: Sequence[str]) -> Iterator[pai.ModelMessage]:
        blocks = list(zip(message.blocks, ids, strict=True))
        if message.role == "assistant":
            usage = RequestUsage(input_tokens=self.usage.prompt_tokens, output_tokens=self.usage.output_tokens)
            calls = [pai.ToolCallPart(b.tool, _arguments(b), id_) for b, id_ in blocks if b.kind == "call"]
            texts = [pai.TextPart(block.text) for block in message.blocks if block.kind != "call"]
            yield pai.ModelResponse([*texts, *calls], usage=usage if self.history else RequestUsage())
        else:
            results = [pai.ToolReturnPart("tool", b.text, id_) for b, id_ in blocks if b.kind == "result"]
            prompts = [pai.UserPromptPart(block.text) for block in message.blocks if block.kind != "result"]
            yield pai.ModelRequest([*results, *prompts])

    def cleared(self) -> Iterator[str]:
        request = ModelRequestContext(
            model=self._model,
            messages=self.history,
            model_settings=None,
            model_request_parameters=ModelRequestParameters(),
        )
        # The harness documents that its edits persist, which is also what serves its cache best.
        self.history = asyncio.run(self._capability.before_model_request(self._run, request)).messages
        results = (part for message in self.history for part in message.parts if isinstance(part, pai.ToolReturnPart))
        return (result.tool_call_id for result in results if result.content == self.placeholder)


class Again(WholeHistory):
    """A rival's requests once more, with the one-hour cache. What it clears does not depend on the lifetime."""

    def __init__(self, rival: Rival) -> None:
        super().__init__("1h")
        self._requests = iter(rival.sent)

    def prepare(self, request: Json, now: float) -> Sent:
        return super().prepare(next(self._requests), now)


def _arguments(call: Block) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
