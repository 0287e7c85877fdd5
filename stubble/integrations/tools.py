"""A decorator that offloads the large results of any Python tool."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from os import PathLike, fspath
from typing import Any, ParamSpec, Protocol, overload

from stubble.conversation import Conversation
from stubble.threads import in_thread

P = ParamSpec("P")


class ToolDecorator(Protocol):
    @overload
    def __call__(self, tool: Callable[P, Awaitable[Any]], /) -> Callable[P, Coroutine[Any, Any, str]]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, tool: Callable[P, object], /) -> Callable[P, str]: ...


def offloaded(conversation: Conversation | Callable[[], Conversation], *, name: str | None = None) -> ToolDecorator:
    """Make a tool return the text to show the model: its output, or the preview of a large one.

    For a tool that serves many conversations, pass a function that gives the current one, such as a `ContextVar`'s
    `get`. `name` is the name that the model knows the tool by, if that is not the function's.
    """

    def decorate(tool: Callable[..., Any], /) -> Callable[..., Any]:
        signature = _signature(tool)
        tool_name = name or getattr(tool, "__name__", "tool")

        def show(output: object, /, *args: Any, **kwargs: Any) -> str:
            current = conversation() if callable(conversation) else conversation
            return current.on_tool_result(tool_name, _from_the_model(signature.bind(*args, **kwargs)), output)

        def call(*args: Any, **kwargs: Any) -> str:
            return show(tool(*args, **kwargs), *args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> str:
            return await in_thread(functools.partial(show, await tool(*args, **kwargs), *args, **kwargs))

        wrapper: Any = functools.wraps(tool)(call_async if inspect.iscoroutinefunction(tool) else call)
        # Frameworks check a tool's output against its return annotation.
        wrapper.__signature__ = signature.replace(return_annotation=str)
        wrapper.__annotations__ = {**wrapper.__annotations__, "return": str}
        return wrapper  # type: ignore[no-any-return]

    return decorate


def _signature(tool: Callable[..., Any]) -> inspect.Signature:
    """With its annotations evaluated, since `inspect` will not do that later for a signature that was set."""
    try:
        return inspect.signature(tool, eval_str=True)
    except NameError:
        return inspect.signature(tool)


def _from_the_model(call: inspect.BoundArguments) -> dict[str, Any]:
    """The arguments by name, without such objects as `self` or a framework's context, which a header must not quote."""
    named: dict[str, Any] = {}
    for name, value in call.arguments.items():
        if call.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        else:
            named[name] = value
    quotable: dict[str, Any] = {}
    for name, value in named.items():
        if isinstance(value, PathLike):
            quotable[name] = fspath(value)
        elif isinstance(value, str | int | float | list | tuple | Mapping):
            quotable[name] = value
    return quotable
