"""Recognises a tool's output that an agent sends as a plain user message, which agents call an observation.

Taking a person's words for output would let them be masked, which is far worse than missing an observation. So a
message must have the exact shape that some agent writes, and the reply before it must hold an action of that agent.
"""

import ast
import re
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True, slots=True)
class ObservedCall:
    """The call that an observation answers. Only `text[:end]` is output: a person may have written the rest."""

    tool: str
    arguments: Any
    end: int
    exit_code: int | None = None
    failed: bool = False


class _Action(NamedTuple):
    tool: str
    arguments: Any


def observed_call(text: str, reply: str, pattern: str | None = None) -> ObservedCall | None:
    """The call whose output is in the user message `text`, or None if that may be a person's message.

    `reply` is the text of the assistant's message just before it. `pattern` describes the observations of some other
    loop, and is matched at the start of `text`. It may name the groups `exit_code` and `output`. What follows `output`
    is kept, and without that group the whole message is output.
    """
    if not reply.strip():
        return None
    if pattern is not None and (match := re.match(pattern, text)):
        return _users_own(match, reply)
    return next(filter(None, (recognise(text, reply) for recognise in _AGENTS)), None)


def _users_own(match: re.Match[str], reply: str) -> ObservedCall:
    """The user vouches for the shape. Their loop's actions can look like anything, but tend to end the reply."""
    action = _command(reply) or _Action("tool", {"command": reply.strip().rpartition("\n")[2]})
    groups = match.groupdict()
    end = len(match.string) if groups.get("output") is None else match.end("output")
    status = groups.get("exit_code") or ""
    exit_code = int(status) if re.fullmatch(r"-?\d{1,10}", status) else None
    return ObservedCall(*action, end, exit_code, failed=bool(exit_code))


# Wherever a closing mark could come more than once, the first one counts. Output that happens to hold the mark is then
# partly kept, whereas the last mark could be one that a person quoted.

_MINI_START = re.compile(r"(<exception>(?s:.*?)</exception>\n)?<returncode>(-?\d{1,10})</returncode>\n")
_MINI_END = re.compile(r"</output(?:_tail)?>$", re.MULTILINE)


def _mini_swe_agent(text: str, reply: str) -> ObservedCall | None:
    start = _MINI_START.match(text)
    if start and (end := _MINI_END.search(text, start.end())) and (action := _command(reply)):
        exit_code = int(start[2])
        return ObservedCall(*action, end.end(), exit_code, failed=bool(exit_code or start[1]))
    return None


_SMOL_START = re.compile(r"Observation:\n|Call id: .*\nError:\n")
_SMOL_CODE_START = "Observation:\nExecution logs:\n"
_SMOL_ERROR_END = "\nNow let's retry: take care not to repeat previous errors!"
# smolagents joins neighbouring user messages into one text. These open the messages that can follow an observation.
_SMOL_NEXT_MESSAGE = re.compile(
    r"\n(?:New task:\n|Based on the above, please provide an answer|Now write your updated facts below)"
)


def _smolagents(text: str, reply: str) -> ObservedCall | None:
    if not _SMOL_START.match(text):
        return None
    action = _listed_calls(reply)
    if action is None and text.startswith(_SMOL_CODE_START):
        action = _code(reply)
    # The output of this tool is what a person typed.
    if action is None or "user_input" in f"{action.tool} {action.arguments}":
        return None
    following = _SMOL_NEXT_MESSAGE.search(text)
    end = following.start() if following else len(text)
    return ObservedCall(*action, end, failed=_SMOL_ERROR_END in text[:end])


_SWE_PROMPT = re.compile(r"\n\(Open file: .*\)\n\(Current directory: .*\)\nbash-\$$", re.MULTILINE)
_SWE_TAG_START = re.compile(r"<observation>\n|<warning>\nThe output of your last command was too long")
_SWE_TAG_END = re.compile(r"\n</observation(?:_tail)?>$", re.MULTILINE)


def _swe_agent(text: str, reply: str) -> ObservedCall | None:
    # OpenHands writes its actions as SWE-agent does, for a model that cannot call functions.
    if text.startswith(("OBSERVATION:\n", "EXECUTION RESULT of [")):
        end = len(text)
    else:
        ending = _SWE_TAG_END if _SWE_TAG_START.match(text) else _SWE_PROMPT
        if not (closing := ending.search(text)):
            return None
        end = closing.end()
    action = _command(reply)
    # The task ends in the same shell prompt as an observation, and follows the `submit` that ends a worked example.
    if action is None or action.tool == "submit" or action.arguments == {"command": "submit"}:
        return None
    return ObservedCall(*action, end)


_TERMINUS_START = ("New Terminal Output:\n", "Current Terminal Screen:\n", "Current terminal state:\n")
_KEYSTROKES = re.compile(r'"keystrokes":\s*"((?:[^"\\]|\\.)*)"')


def _terminus(text: str, reply: str) -> ObservedCall | None:
    if text.startswith(_TERMINUS_START) and (typed := _KEYSTROKES.findall(reply)):
        return ObservedCall("terminal", {"command": "; ".join(keys.removesuffix(r"\n") for keys in typed)}, len(text))
    return None


_AGENTS = (_mini_swe_agent, _smolagents, _swe_agent, _terminus)

_FENCED = re.compile(r"^```[\w+-]*[ \t]*\n(.*?)\n```", re.DOTALL | re.MULTILINE)
_PARAMETER = re.compile(r"<parameter=(\w+)>(.*)", re.DOTALL)
_COMMAND_MARKS = (
    ("```mswea_bash_command", "\n```"),
    ("<mswea_bash_command>", "</mswea_bash_command>"),
    ("<command>", "</command>"),
)


def _command(reply: str) -> _Action | None:
    """The action in a reply to SWE-agent or mini-swe-agent."""
    if function := _between(reply, "<function=", "</function>"):
        name, _, body = function.partition(">")
        parameters = filter(None, map(_PARAMETER.search, body.split("</parameter>")))
        return _Action(name, {each[1]: each[2].strip("\n") for each in parameters})
    marked = (_between(reply, *marks) for marks in _COMMAND_MARKS)
    command = next(filter(None, marked), None) or _last_fenced(reply)
    return _Action("bash", {"command": command}) if command else None


def _code(reply: str) -> _Action | None:
    code = _between(reply, "<code>", "</code>") or _last_fenced(reply)
    return _Action("python", {"command": code}) if code else None


def _listed_calls(reply: str) -> _Action | None:
    """smolagents ends each reply with the calls that it made, printed as a Python list."""
    _, heading, listed = reply.rpartition("Calling tools:\n")
    if not heading:
        return None
    try:
        functions = [call["function"] for call in ast.literal_eval(listed.strip())]
        calls = [_Action(str(function["name"]), function["arguments"]) for function in functions]
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        return None
    match calls:
        case []:
            return None
        case [("python_interpreter", str(code))]:
            return _Action("python", {"command": code})
        case [call]:
            return call
    return _Action(" + ".join(dict.fromkeys(call.tool for call in calls)), [call.arguments for call in calls])


def _between(reply: str, opening: str, closing: str) -> str:
    """What the last `opening` encloses, or nothing."""
    _, opened, rest = reply.rpartition(opening)
    inside, closed, _ = rest.partition(closing)
    return inside.strip() if opened and closed else ""


def _last_fenced(reply: str) -> str:
    blocks: list[str] = _FENCED.findall(reply)
    return blocks[-1].strip() if blocks else ""
