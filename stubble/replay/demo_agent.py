"""A scripted agent that studies Python's standard library. Its choices are fixed, and its tools are real."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from stubble.formats.plain import Json
from stubble.replay import wire
from stubble.replay.script import DEFAULT_MODELS
from stubble.replay.transcript import Call, ReplayError, Transcript

_LIBRARY = Path(sysconfig.get_path("stdlib"))
_SYSTEM = "You review Python's standard library. Search before you read, and check what you find by running it."
_TOPICS = {
    "command lines": ("argparse", "optparse", "shlex", "cmd"),
    "archives": ("tarfile", "gzip", "shutil", "zipapp"),
    "mail": ("smtplib", "imaplib", "mailbox", "poplib"),
    "debugging": ("pdb", "bdb", "traceback", "inspect"),
    "text": ("difflib", "textwrap", "pprint", "configparser"),
    "numbers": ("statistics", "fractions", "random", "numbers"),
}
_LINES_A_READ = 220
_READS_A_MODULE = 2
_SECONDS_A_CALL = 15
# The person reads each answer before asking again, for long enough to lose a five-minute cache entry.
_SECONDS_BETWEEN_QUESTIONS = 480


def record_demo() -> Transcript:
    agent = _Agent()
    for topic, modules in _TOPICS.items():
        agent.hear(f"Which errors can the modules for {topic} raise? Look at {', '.join(modules)}.")
        counts = [f"{module} has {_study(agent, module)} raise statements" for module in modules]
        agent.say(f"{'; '.join(counts)}.")
    return Transcript("stubble demo", "anthropic", agent.calls, {"system": _SYSTEM})


def _study(agent: "_Agent", module: str) -> int:
    path = f"{module}.py"
    hits = agent.use("Grep", {"pattern": r"^\s+raise\b", "path": path}, _grep(r"^\s+raise\b", path)).splitlines()
    hit_lines = [int(hit.split(":")[1]) for hit in hits]
    offset = 1
    for _ in range(_READS_A_MODULE):
        # Each read starts a little above the first hit that the last one did not reach.
        if unread := [line for line in hit_lines if line >= offset]:
            start = max(offset, unread[0] - 20)
            arguments = {"file_path": path, "offset": start, "limit": _LINES_A_READ}
            agent.use("Read", arguments, _read(path, start, _LINES_A_READ))
            offset = start + _LINES_A_READ
    if any(module == modules[0] for modules in _TOPICS.values()):
        agent.use("Bash", {"command": f"python -m pydoc {module}"}, _python("-m", "pydoc", module))
        agent.use("Read", {"file_path": path}, _read(path, 1, 1000))
    return len(hits)


class _Agent:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._now = 0
        self._unsent: Json = {}

    def hear(self, question: str) -> None:
        self._now += _SECONDS_BETWEEN_QUESTIONS
        self._unsent = {"role": "user", "content": question}

    def use(self, tool: str, arguments: Json, result: str) -> str:
        reply, answer = wire.exchange("anthropic", f"toolu_{len(self.calls):03}", tool, arguments, result)
        self._call(reply)
        self._unsent = answer
        return result

    def say(self, text: str) -> None:
        self._call({"role": "assistant", "content": text})

    def _call(self, reply: Json) -> None:
        self.calls.append(Call(self._now, [self._unsent], [reply], DEFAULT_MODELS["anthropic"]))
        self._now += _SECONDS_A_CALL


def _lines(path: str) -> list[tuple[int, str]]:
    try:
        return list(enumerate((_LIBRARY / path).read_text(encoding="utf-8").split("\n"), 1))
    except OSError as error:
        raise ReplayError(
            f"The demo needs the standard library's source. {error.filename}: {error.strerror}."
        ) from None


def _grep(pattern: str, path: str) -> str:
    return "\n".join(f"{path}:{number}:{line}" for number, line in _lines(path) if re.search(pattern, line))


def _read(path: str, offset: int, limit: int) -> str:
    return "\n".join(f"{number:6}\t{line}" for number, line in _lines(path)[offset - 1 :][:limit])


def _python(*arguments: str) -> str:
    """Isolated from the user's folder and environment, and writing no bytecode."""
    command = [sys.executable, "-I", "-S", "-B", "-X", "utf8", *arguments]
    run = subprocess.run(command, cwd=_LIBRARY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    return run.stdout
