"""What stubble adds to a settings file, in a form that can be taken out again."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from stubble.errors import ConfigError
from stubble.installing import documents
from stubble.integrations.proxy.clients.launch import Settings, nested


class Addition(msgspec.Struct, frozen=True):
    """A value under these keys, or an item for the list there. In a "numbered list", other items must not move up."""

    keys: tuple[str, ...]
    value: Any
    into: Literal["table", "list", "numbered list"] = "table"

    def is_in(self, settings: Settings) -> bool:
        found = nested(settings, *self.keys)
        if self.into == "table":
            return bool(found == self.value)
        return isinstance(found, list) and self.value in found

    def number(self, settings: Settings) -> int | None:
        if self.into != "numbered list":
            return None
        return int(nested(settings, *self.keys).index(self.value))


class Edit(msgspec.Struct, frozen=True):
    """One file's content without the additions and with them. `before` is None if there was no file."""

    file: str
    before: bytes | None
    after: bytes
    additions: list[Addition]

    @property
    def path(self) -> Path:
        return Path(self.file)

    def lost(self) -> list[Addition]:
        """The additions that the file no longer holds, or holds under another number."""
        now, written = documents.load(self.path), documents.parsed(self.path, self.after)
        return [each for each in self.additions if not each.is_in(now) or each.number(now) != each.number(written)]

    def undone(self) -> bytes | None:
        """The file as it is now, less the additions."""
        now = documents.read(self.path)
        if now == self.after:
            return self.before
        if not any(addition.is_in(documents.parsed(self.path, now)) for addition in self.additions):
            return now
        original = documents.parsed(self.path, self.before)

        def remove_all(settings: Settings) -> None:
            for addition in self.additions:
                if addition.is_in(settings):
                    _remove(addition, settings, original)

        return documents.edited(self.path, now, remove_all)


def edit_of(path: Path, before: bytes | None, wanted: list[Addition]) -> Edit:
    # What the user has already is theirs, and must stay when the rest is taken out.
    additions = [addition for addition in wanted if not addition.is_in(documents.parsed(path, before))]

    def add_all(settings: Settings) -> None:
        for addition in additions:
            _add(addition, settings, path)

    return Edit(str(path), before, documents.edited(path, before, add_all), additions)


def _add(addition: Addition, settings: Settings, path: Path) -> None:
    *parents, key = addition.keys
    for parent in parents:
        if settings.get(parent) is None:
            settings[parent] = {}
        settings = settings[parent]
        if not isinstance(settings, dict):
            raise ConfigError(f"Cannot edit {path}: its {parent!r} must be a table of settings.")
    if addition.into == "table":
        settings[key] = addition.value
    elif settings.get(key) is None:
        settings[key] = [addition.value]
    elif isinstance(settings[key], list):
        settings[key].append(addition.value)
    else:
        raise ConfigError(f"Cannot edit {path}: its {key!r} must be a list.")


def _remove(addition: Addition, settings: Settings, original: Settings) -> None:
    *parents, key = addition.keys
    table = nested(settings, *parents)
    if addition.into == "numbered list" and table[key][-1] != addition.value:
        table[key][addition.number(settings)]["hooks"] = []  # An empty group of hooks keeps its place.
    elif addition.into != "table":
        del table[key][table[key].index(addition.value)]
    elif (former := nested(original, *addition.keys)) is not None:
        table[key] = former
    else:
        del table[key]
    # The lists and tables that were made to hold it go too, the innermost first.
    for depth in range(len(addition.keys), 0, -1):
        keys = addition.keys[:depth]
        if nested(settings, *keys) in ({}, []) and nested(original, *keys) is None:
            del nested(settings, *keys[:-1])[keys[-1]]
