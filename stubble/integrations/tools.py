"""A decorator that offloads the large results of any Python tool."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from os import PathLike, fspath
from subprocess import CompletedProcess
from typing import Any, ParamSpec, Protocol, get_origin, overload

from offload.pdf_text import with_pdf_text
from stubble.conversation import Conversation
from stubble.formats.tool_output import is_pdf
from stubble.integrations.media_outputs import holds_media, with_texts_shown
from stubble.threads import in_thread

P = ParamSpec("P")


class ToolDecorator(Protocol):
    @overload
    def __call__(self, tool: Callable[P, Awaitable[Any]], /) -> Callable[P, Coroutine[Any, Any, Any]]: ...
    @overload
    def __call__(self, tool: Callable[P, object], /) -> Callable[P, Any]: ...


def offloaded(conversation: Conversation | Callable[[], Conversation], *, name: str | None = None) -> ToolDecorator:
    """Make a tool return the text to show the model: its output, or the preview of a large one.

    An output that holds images or other media keeps its shape, and only the texts in it are offloaded.

    For a tool that serves many conversations, pass a function that gives the current one, such as a `ContextVar`'s
    `get`. `name` is the name that the model knows the tool by, if that is not the function's.
    """

    def decorate(tool: Callable[..., Any], /) -> Callable[..., Any]:
        signature = _signature(tool)
        tool_name = name or getattr(tool, "__name__", "tool")

        def show(output: object, /, *args: Any, **kwargs: Any) -> Any:
            current = conversation() if callable(conversation) else conversation
            arguments = _from_the_model(signature.bind(*args, **kwargs))
            shown = functools.partial(current.on_tool_result, tool_name, arguments)
            if holds_media(output):
                return with_texts_shown(output, shown)
            if is_pdf(output):  # One that is too small to offload would be shown as base64.
                return with_pdf_text(shown(output))
            return shown(output)

        def call(*args: Any, **kwargs: Any) -> Any:
            return show(tool(*args, **kwargs), *args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await in_thread(functools.partial(show, await tool(*args, **kwargs), *args, **kwargs))

        wrapper: Any = functools.wraps(tool)(call_async if inspect.iscoroutinefunction(tool) else call)
        # Frameworks check a tool's output against its return annotation.
        returns = str if _is_always_text(signature.return_annotation) else Any
        wrapper.__signature__ = signature.replace(return_annotation=returns)
        wrapper.__annotations__ = {**wrapper.__annotations__, "return": returns}
        return wrapper  # type: ignore[no-any-return]

    return decorate


def _is_always_text(annotation: Any) -> bool:
    """Whether a tool that is declared to return this has no media to give a framework."""
    return (get_origin(annotation) or annotation) in (str, int, float, bool, dict, CompletedProcess)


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
