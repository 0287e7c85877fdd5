"""Offloading from the `stubble hook` command without loading pydantic, which would take most of its time.

This handles the usual case alone: plain settings, a local store, and a session that only the hook has served. Anything
else, and any trouble, is left to `Config` and `Conversation`, which also know how to report it.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

import masking
from masking import Kind, Result
from offload import Directory, FolderBackend, Output, Store, estimate_tokens, preview
from offload.backends.directory import DEFAULT_MAX_AGE_DAYS, DEFAULT_MAX_TOTAL_BYTES, SECONDS_PER_DAY, default_path
from offload.preview import DEFAULT_PREVIEW_CHARS
from offload.store import DEFAULT_MAX_BYTES, DEFAULT_MAX_FILES
from offload.tool_name import TOOL_NAME
from stubble.integrations.claude_code.gate import TOKENS_PER_UNIT, given_settings
from stubble.ledger.append import append_event, has_requests
from stubble.presets import LOWEST_OFFLOAD_OVER, LOWEST_PREVIEW_CHARS, OFFLOAD_OVER
from stubble.replacing import rules
from stubble.settings_file import parse_size

if TYPE_CHECKING:
    from stubble import Conversation

FOR_REQUESTS_ONLY = frozenset(
    "budget models parallel_budget bands clear_at_least keep spare thinking clearing server_compaction "  # noqa: SIM905
    "summary_instructions ttl skip_repeats keep_names keep_files recap observations".split()
)

Positive = Annotated[int, msgspec.Meta(gt=0)]


class PlainSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of `Config` that bear on a hook, with only the values that this module can act on."""

    preset: Literal["default", "thrifty", "careful"] = "default"
    mode: Literal["on"] = "on"
    tokenizer: Literal["estimate"] = "estimate"
    retrieval: Literal["auto", "tool", "path"] = "auto"
    offload_over: Annotated[int, msgspec.Meta(ge=LOWEST_OFFLOAD_OVER)] = OFFLOAD_OVER
    offload_reads_over: Annotated[int, msgspec.Meta(ge=0)] = 0
    preview_chars: Annotated[int, msgspec.Meta(ge=LOWEST_PREVIEW_CHARS)] = DEFAULT_PREVIEW_CHARS
    exclude_tools: tuple[str, ...] = ()
    tool_kinds: dict[str, Kind] = {}
    directory: str = msgspec.field(default_factory=lambda: str(default_path()))
    max_bytes: Positive = DEFAULT_MAX_BYTES
    max_files: Positive = DEFAULT_MAX_FILES
    max_total_bytes: Positive = DEFAULT_MAX_TOTAL_BYTES
    max_age_days: Positive = DEFAULT_MAX_AGE_DAYS


class QuickSession:
    """Stands in for the session's `Conversation`. `options` are the settings from the command line."""

    def __init__(self, session_id: str, options: Mapping[str, Any]) -> None:
        self._id, self._options = session_id, options

    def on_tool_result(self, tool: str, arguments: Any, output: str) -> str:
        with suppress(Exception):
            if shown := self._shown(Result(tool, arguments, output), plain_settings(self._options)):
                return shown
        return self._conversation().on_tool_result(tool, arguments, output)

    def read_output(self, arguments: Any) -> str:
        return self._conversation().read_output(arguments)

    def _conversation(self) -> "Conversation":
        from stubble import Config, Conversation

        return Conversation(self._id, Config(**self._options))

    def _shown(self, result: Result, settings: PlainSettings) -> str | None:
        """None if the session has made requests, since its state then bears on the preview."""
        directory = Directory(
            Path(settings.directory).expanduser(), settings.max_total_bytes, settings.max_age_days * SECONDS_PER_DAY
        )
        backend = FolderBackend(directory, directory.folder_of(self._id))
        store = Store(backend, max_bytes=settings.max_bytes, max_files=settings.max_files)
        if len(result.text) <= settings.preview_chars or rules.stays_inline(result, settings, backend.folder):
            return result.text
        if has_requests(store):
            return None
        tokens, threshold = _tokens(result.text), rules.threshold(result, settings)
        if tokens <= threshold:
            return result.text
        origin, title = masking.origin(result), masking.title(result, rules.kind_of(result, settings))
        stored, tool = store.put(Output(result.text, origin)), TOOL_NAME if settings.retrieval == "tool" else None
        shown = preview(result.text, stored, title=title, tool=tool, chars=settings.preview_chars)
        replacement = {"key": "hook", "of": "text", "is_preview": True, "shown": shown, "refs": [stored.ref]}
        replacement |= {"origin": origin, "title": title, "file": stored.file}
        event = {"at": time.time(), "kind": "offload", "reason": f"over {threshold:,} tokens"}
        append_event(store, self._id, event | {"freed": tokens - _tokens(shown), "replacements": [replacement]})
        return shown


def plain_settings(options: Mapping[str, Any]) -> PlainSettings:
    """Raises an error for a name or a value that is left to `Config`."""
    settings = {name: value for name, value in given_settings().items() if name not in FOR_REQUESTS_ONLY} | {**options}
    for name, value in settings.items():
        if isinstance(value, str) and name.startswith(("offload_", "preview_", "max_")):
            settings[name] = parse_size(value)
    return msgspec.convert(settings, PlainSettings)


def _tokens(text: str) -> int:
    return round(TOKENS_PER_UNIT * estimate_tokens(text))
