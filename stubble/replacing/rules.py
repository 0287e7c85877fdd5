"""Which results may be offloaded, and from what size. The Claude Code hook uses this, so it loads no pydantic."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import masking
from masking import Kind, Result
from offload.tool_name import is_retrieval_tool

# Any conversation's folder, since a fork's history cites its parent's files.
_STORED_FILE = re.compile(r"\bc-[0-9a-f]{20}\b")


class Settings(Protocol):
    @property
    def offload_over(self) -> int: ...

    @property
    def offload_reads_over(self) -> int: ...

    @property
    def exclude_tools(self) -> Sequence[str]: ...

    @property
    def tool_kinds(self) -> Mapping[str, Kind]: ...


def kind_of(result: Result, settings: Settings) -> Kind:
    return masking.classify(result.tool, result.arguments, settings.tool_kinds)


def threshold(result: Result, settings: Settings) -> int:
    """The tokens past which a result is offloaded. A file may get more, since the next edit will quote it."""
    return max(settings.offload_over, settings.offload_reads_over if kind_of(result, settings) == "read" else 0)


def stays_inline(result: Result, settings: Settings, folder: Path | None) -> bool:
    is_exempt = masking.is_excluded(result, settings.exclude_tools) or masking.is_instructions(result)
    return is_exempt or reads_back(result, folder)


def reads_back(result: Result, folder: Path | None) -> bool:
    """Whether the call fetched something that was already taken out, by the tool or from its file in `folder`."""
    if is_retrieval_tool(result.tool) or not folder:
        return is_retrieval_tool(result.tool)
    arguments = json.dumps(result.arguments, ensure_ascii=False, default=str)
    return folder.name in arguments or bool(_STORED_FILE.search(arguments))
