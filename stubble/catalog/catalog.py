"""What an agent could be given, from which each conversation gets only what it needs."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from offload import LimitExceeded
from offload.json_shape import parse_json
from offload.text import serialisable
from stubble.catalog.entries import Entry, Kind, server_entries, tool_entries
from stubble.catalog.files import files_in, sections_of, text_of
from stubble.catalog.matching import DEFAULT_MODEL, Match, Score, is_name_only, matcher_for, named_in
from stubble.catalog.skills import by_precedence, read_skill, skill_files, without_clashes
from stubble.catalog.translation import stand_in_name
from stubble.catalog.wording import LOAD_SKILL, OWN_TOOLS, SEARCH_TOOLS
from stubble.errors import ConfigError
from stubble.notes import CALL_TOOL
from stubble.threads import fork_safe_lock

logger = logging.getLogger("stubble")

Paths = str | PathLike[str] | Iterable[str | PathLike[str]] | None

# A message that holds a pasted log says what it wants at its start or its end.
_QUERY_END_CHARS = 2000


class Catalog:
    """One catalog serves any number of conversations and threads. It reads a file again when the file changes.

    `pinned` names the tools, headings and files that always go in. Up to `max_entries` other sections go in with a
    message, within `allowance` tokens. Tools are searched for once they come to more than `search_tools_over` tokens,
    by the provider's own means unless `deferred_loading` is off. So are skills, over `search_skills_over` tokens.
    `tools` is a list, or a dict with the list of each server. docs/catalog.md has the details.
    """

    def __init__(
        self,
        *,
        tools: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
        skills: Paths = None,
        documents: Paths = None,
        memory: Paths = None,
        matcher: Literal["keywords", "embeddings"] | Score = "keywords",
        embedding_model: str | Path = DEFAULT_MODEL,
        pinned: str | Iterable[str] = (),
        allowance: int = 2000,
        max_entries: int = 3,
        search_tools_over: int = 3000,
        deferred_loading: bool = True,
        search_skills_over: int = 3000,
    ) -> None:
        self.allowance = _size("allowance", allowance)
        self.max_entries = _size("max_entries", max_entries)
        self.search_tools_over = _size("search_tools_over", search_tools_over)
        self.search_skills_over = _size("search_skills_over", search_skills_over)
        self.deferred_loading = deferred_loading
        self.tools = _by_name(tools or ())
        if taken := self.tools.keys() & OWN_TOOLS:
            raise ConfigError(f"stubble has a tool of its own named {min(taken)!r}. Give yours another name.")
        self.sources: dict[Kind, list[Path]] = {
            "skill": _paths(skills),
            "document": _paths(documents),
            "memory": _paths(memory),
        }
        self._pins = {pinned} if isinstance(pinned, str) else set(pinned)
        self._files: dict[Path, tuple[object, list[Entry]]] = {}
        self._by_stand_in = {stand_in_name(name): name for name in self.tools}
        self._skill_sources = by_precedence(self.sources["skill"])
        self._warnings: set[str] = set()
        self._lock = fork_safe_lock()
        self._check_files()
        self._matcher = matcher_for(matcher, embedding_model)

    def entries(self, kinds: Collection[Kind] | None = None) -> list[Entry]:
        """A file that can no longer be read is left out with a warning, so that it does not stop a running agent."""
        return [entry for entry in self._entries(kinds, strict=False) if not entry.is_hidden]

    def search(self, query: str, limit: int = 5, *, kinds: Collection[Kind] | None = None) -> list[Entry]:
        """The entries that match, the best first. Tools and skills that the query names are chosen before any other."""
        ranks = {match.entry: rank for rank, match in enumerate(self.matches(query, kinds))}

        def rank(entry: Entry) -> int:
            return ranks.get(entry, len(ranks))

        named = sorted(named_in(query, self.entries(kinds)), key=rank)
        # A name such as "search" may stand in the query as a mere word, so the matcher says where that tool goes.
        first = [entry for entry in named if is_name_only(entry.name, query)]
        chosen = list(dict.fromkeys([*first, *named, *ranks]))[: max(0, limit)]
        return sorted(chosen, key=lambda entry: (entry not in first, rank(entry)))

    def matches(self, query: str, kinds: Collection[Kind] | None = None, *, close: bool = False) -> list[Match]:
        """`search` with the scores. `close` leaves out entries that are only faintly alike."""
        if len(query) > 2 * _QUERY_END_CHARS:
            query = f"{query[:_QUERY_END_CHARS]} {query[-_QUERY_END_CHARS:]}"
        if not query.strip() or not (entries := self.entries(kinds)):
            return []
        with self._lock:
            scores = self._matcher.scores(serialisable(query), entries, close=close)
        matches = [Match(entry, score) for entry, score in zip(entries, scores, strict=True) if score > 0]
        return sorted(matches, key=lambda match: -match.score)

    def own_tools(self) -> list[dict[str, Any]]:
        """The definitions of the tools that stubble may add, for a host that runs only tools that it knows."""
        names = []
        if self.tools:
            names += [SEARCH_TOOLS, CALL_TOOL]
        if self.sources["skill"]:
            names.append(LOAD_SKILL)
        return [deepcopy(OWN_TOOLS[name]) for name in names]

    def unwrapped(self, name: str, arguments: Any) -> tuple[str, Any] | None:
        """The tool and the arguments that a call through `call_tool` or by a stand-in name means, or else None."""
        if name in self._by_stand_in:
            return self._by_stand_in[name], arguments
        if name != CALL_TOOL or not isinstance(arguments, dict):
            return None
        tool, inner = str(arguments.get("name")), arguments.get("arguments") or {}
        # Some models write a nested object as a string of JSON.
        with suppress(ValueError, LimitExceeded):
            inner = parse_json(inner) if isinstance(inner, str) else inner
        return (tool, inner) if tool in self.tools and isinstance(inner, dict) else None

    def is_pinned(self, entry: Entry) -> bool:
        return not self._pins.isdisjoint([entry.name, *entry.titles])

    def _check_files(self) -> None:
        # A memory folder may not exist until the model writes its first note.
        for path in [*self.sources["skill"], *self.sources["document"]]:
            if not path.exists():
                raise ConfigError(f"The catalog names {path}, which does not exist.")
        entries = self._entries(None, strict=True)
        unknown = self._pins.difference(*([entry.name, *entry.titles] for entry in entries))
        if unknown and not self.sources["memory"]:
            raise ConfigError(f"{min(unknown)!r} is pinned, but the catalog has no such tool, heading or file.")
        if unknown:
            logger.warning("%r is pinned, but the catalog has no such tool, heading or file yet.", min(unknown))

    def _entries(self, kinds: Collection[Kind] | None, *, strict: bool) -> list[Entry]:
        entries = list(self.tools.values()) if kinds is None or "tool" in kinds else []
        with self._lock:
            for kind in self.sources.keys() if kinds is None else filter(kinds.__contains__, self.sources):
                if kind == "skill":
                    entries += self._skills(strict=strict)
                    continue
                for path, name in dict(self._named_files(kind)).items():
                    entries += self._read(path, name, kind, strict=strict and kind != "memory")
        return entries

    def _skills(self, *, strict: bool) -> list[Entry]:
        """One bad skill does not stop the others. A source with no good one is a mistake, which `strict` reports."""
        skills: dict[Path, list[Entry]] = {}
        for source in self._skill_sources:
            paths = list(skill_files(source, self._warn_once))
            read = {path.resolve(): self._read(path, "", "skill", strict=False) for path in paths}
            if strict and not paths:
                raise ConfigError(f"There is no SKILL.md in {source}, or in the folders inside it.")
            if strict and not any(read.values()):
                read_skill(paths[0], self._warn_once)  # It raises the error that says why.
            for path, entries in read.items():
                skills.setdefault(path, entries)  # Two sources may link to one skill.
        return without_clashes((skill for each in skills.values() for skill in each), self._warn_once)

    def _named_files(self, kind: Kind) -> Iterator[tuple[Path, str]]:
        for source in self.sources[kind]:
            if source.is_dir():
                paths = files_in(source.resolve(), "*" if kind == "memory" else "*.[mM][dD]")
                yield from ((path, path.relative_to(source.resolve()).as_posix()) for path in paths)
            elif kind == "document" or source.exists():
                yield source, source.name

    def _read(self, path: Path, name: str, kind: Kind, *, strict: bool) -> list[Entry]:
        try:
            status = path.stat()
            stamp: object = (status.st_mtime_ns, status.st_size, kind)
        except OSError:
            stamp = None
        if path not in self._files or self._files[path][0] != stamp:
            try:
                if kind == "skill":
                    self._files[path] = stamp, [read_skill(path, self._warn_once)]
                else:
                    self._files[path] = stamp, list(sections_of(text_of(path), name, kind))
            except ConfigError as error:
                if strict:
                    raise
                logger.warning("A file is left out of the catalog. %s", error)
                self._files[path] = stamp, []
        return self._files[path][1]

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            logger.warning("%s", warning)


def _size(name: str, size: int) -> int:
    if not isinstance(size, int) or size < 0:
        raise ConfigError(f"A catalog's {name} must be a whole number, 0 or more, not {size!r:.80}.")
    return size


def _paths(paths: Paths) -> list[Path]:
    listed = [paths] if isinstance(paths, str | PathLike) else paths or ()
    return [Path(path).expanduser().absolute() for path in listed]


def _by_name(tools: Iterable[Any] | Mapping[str, Iterable[Any]]) -> dict[str, Entry]:
    if isinstance(tools, Mapping):
        entries = [entry for server, its_tools in tools.items() for entry in server_entries(server, its_tools)]
    else:
        entries = list(tool_entries(tools))
    for name, times in Counter(entry.name for entry in entries).items():
        if times > 1:
            raise ConfigError(
                f"The catalog has {times} tools named {name!r}. If they are of different servers, give a dict with "
                "the list of each server."
            )
    return {entry.name: entry for entry in entries}
