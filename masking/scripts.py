"""The tool calls inside a script. In its code mode, Codex calls every tool from JavaScript that it gives to `exec`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

from masking.result import Result

_MOST_CALLS = 50
_ARGUMENT_CHARS = 20_000
# A string that is never closed matches too, or each quote inside it would start another search to its end.
_STRING = r""""(?:[^"\\\n]|\\.)*+"?+|'(?:[^'\\\n]|\\.)*+'?+|`(?:[^`\\]|\\.)*+`?+"""
_VARIABLE = r"[A-Za-z_$][\w$]*+"
# Strings and comments are matched too, so that a call which they only mention is passed over.
_CALL = re.compile(
    rf"""\btools(?:\.(?P<name>{_VARIABLE})|\[["'](?P<quoted>[^"'\n]{{1,200}})["']\])\s*\(\s*"""
    rf"|\b(?:const|let|var)\s+(?P<variable>{_VARIABLE})\s*=\s*(?:String\.raw)?(?=(?P<value>{_STRING}))"
    rf"|(?P<string>{_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)",
    re.DOTALL,
)
_INTERPOLATION = re.compile(r"(?<!\\)\$\{(?:[^{}]|\{[^{}]*+\})*+\}")
_VALUE = re.compile(rf"(?:String\.raw)?({_STRING}|{_VARIABLE})", re.DOTALL)
_PROPERTY = re.compile(
    rf"""[{{,]\s*["']?({_VARIABLE})["']?\s*(?::\s*({_STRING}|{_VARIABLE})|(?=[,}}]))|{_STRING}|(\))""", re.DOTALL
)
_FLAT_OBJECT = re.compile(rf"""\{{(?:{_STRING}|[^{{}}"'`])*+\}}|{_STRING}|\)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|[nrt]|(.))", re.DOTALL)


def inner_calls(result: Result) -> list[Result]:
    """The calls that a script makes, each with the whole script's output. Empty for any other tool.

    The script is not run, so only the arguments that it spells out as strings are known.
    """
    script = script_of(result)
    if not script:
        return []
    return [replace(result, tool=tool, arguments=arguments) for tool, arguments in _first_calls(script)]


def script_of(result: Result) -> str:
    """Empty for any other tool."""
    if result.tool.rpartition(".")[2] != "exec":
        return ""
    script = result.arguments if isinstance(result.arguments, str) else result.argument("input", "code")
    return script if isinstance(script, str) else ""


def objects_in(arguments: str) -> list[dict[str, str]]:
    """The innermost objects among a call's arguments, each with those of its properties that are strings."""
    objects = []
    for match in _FLAT_OBJECT.finditer(arguments[:_ARGUMENT_CHARS]):
        if match[0] == ")":
            break
        if match[0].startswith("{"):
            objects.append(_arguments(match[0], 0, {}))
    return objects


@lru_cache(maxsize=8)  # A result's kind, title and origin are worked out in a row, and each needs its calls.
def _first_calls(script: str) -> tuple[tuple[str, Any], ...]:
    return tuple(islice(_calls(script), _MOST_CALLS))


def _calls(script: str) -> Iterator[tuple[str, Any]]:
    variables: dict[str, str] = {}
    for match in _CALL.finditer(script):
        if tool := match["name"] or match["quoted"]:
            yield tool, _arguments(script, match.end(), variables)
        elif match["variable"]:
            variables[match["variable"]] = _unquoted(match["value"])
        elif (match["string"] or "").startswith("`"):
            for code in _INTERPOLATION.findall(match["string"]):
                yield from _calls(code)


def _arguments(script: str, start: int, variables: dict[str, str]) -> Any:
    def value_of(code: str) -> str | None:
        return _unquoted(code) if code[0] in "\"'`" else variables.get(code)

    if single := _VALUE.match(script, start):
        return value_of(single[1])
    arguments: dict[str, str] = {}
    for match in _PROPERTY.finditer(script, start, start + _ARGUMENT_CHARS):
        name, code, closing = match.groups()
        if closing:
            break
        if name and (value := value_of(code or name)) is not None:
            arguments.setdefault(name, value)
    return arguments


def _unquoted(literal: str) -> str:
    return _ESCAPE.sub(lambda match: match[1] or json.loads(f'"{match[0]}"'), literal[1:-1])
