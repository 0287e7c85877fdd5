"""Showing the OpenAI SDK's caller a call through `call_tool` as a call to the tool itself, in streams too."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing
from typing import Any, Protocol

from stubble.notes import CALL_TOOL


class HasCatalog(Protocol):
    """A conversation, which is built on this package and so cannot be imported here."""

    @property
    def catalog(self) -> object: ...

    def ordinary_calls(self, response: Any) -> Any: ...


def with_ordinary_calls(options: Any, conversation: HasCatalog) -> Any:
    """The SDK passes what it has parsed through its options' `post_parser`. Ours runs ahead of any of its own."""
    if not conversation.catalog:
        return options
    theirs: Callable[[Any], Any] = options.post_parser if callable(options.post_parser) else lambda parsed: parsed

    def post_parser(parsed: Any) -> Any:
        if isinstance(events := getattr(parsed, "_iterator", None), Iterator):
            parsed._iterator = _events(events, _Stream(conversation))
        elif isinstance(events, AsyncGenerator):
            parsed._iterator = _async_events(events, _Stream(conversation))
        return theirs(conversation.ordinary_calls(parsed))

    return options.model_copy(update={"post_parser": post_parser})


class _Stream:
    """A chat's stream names a call before its arguments say which tool is meant, so chunks are held from then on."""

    def __init__(self, conversation: HasCatalog) -> None:
        self._conversation = conversation
        self._held: list[Any] = []

    def feed(self, event: Any) -> list[Any]:
        if self._held or any(function.name == CALL_TOOL for _, function in _fragments(event)):
            self._held.append(event)
            return []
        if hasattr(event, "choices") and not any(function.name for _, function in _fragments(event)):
            return [event]
        return [self._conversation.ordinary_calls(event)]

    def finish(self) -> list[Any]:
        calls = defaultdict(list)
        for place, function in (fragment for chunk in self._held for fragment in _fragments(chunk)):
            calls[place].append(function)
        for first, *rest in calls.values():
            whole = {"name": first.name, "arguments": "".join(each.arguments or "" for each in (first, *rest))}
            call = self._conversation.ordinary_calls(whole)
            first.name, first.arguments = call["name"], call["arguments"]
            for each in rest:
                each.arguments = ""
        return self._held


def _fragments(chunk: Any) -> Iterator[tuple[tuple[int, int], Any]]:
    for choice in getattr(chunk, "choices", None) or ():
        calls = getattr(choice.delta, "tool_calls", None) or ()
        yield from (((choice.index, call.index), call.function) for call in calls if call.function)


def _events(events: Iterator[Any], stream: _Stream) -> Iterator[Any]:
    for event in events:
        yield from stream.feed(event)
    yield from stream.finish()


async def _async_events(events: AsyncGenerator[Any], stream: _Stream) -> AsyncIterator[Any]:
    async with aclosing(events):
        async for event in events:
            for each in stream.feed(event):
                yield each
    for each in stream.finish():
        yield each
