"""Finding transcripts in files and folders. What a file holds is told from its content."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from stubble.replay.readers import (
    atif,
    calls,
    claude_code,
    codex,
    gemini_cli,
    mini_swe_agent,
    opencode,
    openhands,
    pi,
    requests,
    swe_agent,
)
from stubble.replay.readers.conversations import Conversations
from stubble.replay.readers.messages import ADVICE
from stubble.replay.readers.scattered import scattered_log
from stubble.replay.readers.source import Record, Source
from stubble.replay.transcript import ReplayError, Transcript, Warn

_Reader = Callable[[Iterable[Record], Source], Iterator[Transcript]]


def _each_value(read: Callable[[Any, str], Iterator[Transcript]]) -> _Reader:
    """Adapts the reader of a kind in which one JSON value holds a whole conversation. A file may have one a line."""

    def read_all(records: Iterable[Record], source: Source) -> Iterator[Transcript]:
        for line, value in records:
            with source.skipping(line):
                yield from read(value, f"{source.path}:{line}")

    return read_all


# The first that recognises a file reads it, so the kinds with the looser shapes come last.
_READERS: tuple[tuple[Callable[[Any], bool], _Reader], ...] = (
    (atif.recognises, _each_value(atif.read)),
    (mini_swe_agent.recognises, _each_value(mini_swe_agent.read)),
    (swe_agent.recognises, _each_value(swe_agent.read)),
    (opencode.recognises, _each_value(opencode.read)),
    (calls.recognises, _each_value(calls.read)),
    (gemini_cli.recognises, gemini_cli.read),
    (pi.recognises, pi.read),
    (claude_code.recognises, claude_code.read),
    (codex.recognises, codex.read),
    (requests.recognises, requests.read),
    (openhands.recognises, _each_value(openhands.read)),
)
_KINDS = (
    "Claude Code, Codex, Gemini CLI, opencode, pi, OpenHands, SWE-agent, mini-swe-agent, ATIF, "
    "or the messages or requests of Anthropic, Chat, Responses, Bedrock or Gemini"
)
_ENDINGS = (".json", ".jsonl", ".ndjson", ".traj")
Track = Callable[[list[Path]], Iterable[Path]]


def read_transcripts(paths: Iterable[Path], warn: Warn, track: Track = iter) -> Iterator[Transcript]:
    """Files are read one at a time, as `track` hands them out.

    A file that was asked for by name must be a transcript. One that a folder happens to hold is skipped if it is not.
    """
    named = list(paths)
    files = {file.resolve(): file for path in named for file in _files(path)}
    yield from read_files(list(files.values()), named, warn, track)


def read_files(files: list[Path], asked_for: Sequence[Path], warn: Warn, track: Track) -> Iterator[Transcript]:
    """`asked_for` has the files that may not be skipped, and the folders in which the others were found."""
    log = scattered_log(files, _is_plain_request)
    found = bool(log)
    if log:
        source = Source(next(iter(log)).parent, warn)
        yield from Conversations(source).transcripts(list(log.values()), is_log=True)
        source.warn_of_faults()
    for file in track([file for file in files if file not in log]):
        try:
            transcripts = _read_file(Source(file, warn))
        except ReplayError as error:
            if file in asked_for:
                raise
            warn(f"{error} The file is skipped.")
        else:
            found = True
            yield from transcripts
    if not found:
        places = ", ".join(map(str, asked_for))
        endings = ", ".join(_ENDINGS)
        raise ReplayError(f"No transcript in {places}. Files end in {endings}, or those and .gz.")


def find_own_transcripts() -> dict[Path, Path]:
    """Those of Claude Code and Codex. Each file with the folder that it was found under, the newest file first."""
    claude_code_home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex_home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    folders = [claude_code_home / "projects", codex_home / "sessions", codex_home / "archived_sessions"]
    found = {file: folder for folder in folders for file in folder.rglob("*.jsonl") if file.is_file()}
    if not found:
        raise ReplayError(
            f"No Claude Code or Codex transcript in {', '.join(map(str, folders))}. "
            "Name a file or a folder, or try `stubble demo`."
        )
    return dict(sorted(found.items(), key=lambda item: -item[0].stat().st_mtime))


def _read_file(source: Source) -> list[Transcript]:
    transcripts = [transcript for transcript in _read_source(source) if transcript.calls]
    if not transcripts:
        if source.faults:
            raise ReplayError(source.faults[0])
        raise ReplayError(f"{source.path} holds no model's reply in a form that stubble reads: {_KINDS}. {ADVICE}")
    source.warn_of_faults()
    return transcripts


def _read_source(source: Source) -> Iterable[Transcript]:
    records = source.records()
    for first in records:
        if read := _reader_of(first.value):
            return read(chain([first], records), source)
    return ()


def _reader_of(value: Any) -> _Reader | None:
    return next((read for recognises, read in _READERS if recognises(value)), None)


def _is_plain_request(value: Any) -> bool:
    """Some agents' own files have a list of messages too."""
    return requests.is_request(value) and _reader_of(value) is requests.read


def _files(path: Path) -> list[Path]:
    try:
        if not path.is_dir():
            return [path]
        wanted = (file for file in path.rglob("*") if file.name.lower().removesuffix(".gz").endswith(_ENDINGS))
        return sorted(file for file in wanted if file.is_file())
    except OSError as error:
        raise ReplayError(f"Cannot read {path}: {error.strerror}.") from None
