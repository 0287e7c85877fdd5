"""Markers as fields of content blocks, which is how most providers write them."""

from collections.abc import Callable, Mapping
from typing import Any

from cachestake.adapters import Json
from cachestake.hints import Ttl

BREAKPOINT = "prompt_cache_breakpoint"
MARKER_FIELDS = ("cache_control", BREAKPOINT, "cachePoint")
_NESTED_BLOCKS = ("content", "output", "tool_calls")
# A tool that is added in mid-conversation may carry its marker inside `tool.definition`.
_NESTED_BLOCK = ("tool", "definition")
_LOOK_BACK = 20


def control(ttl: Ttl, kind: str = "ephemeral") -> Json:
    """The default TTL is left unsaid, since older models reject the field."""
    if ttl == "5m":
        return {"type": kind}
    return {"type": kind, "ttl": ttl}


def blocks_of(site: Json, key: str = "content") -> list[Json]:
    content = site.get(key)
    return content if isinstance(content, list) else []


def control_ttls(site: Json) -> list[Ttl]:
    found: list[Ttl] = []
    for key in _NESTED_BLOCKS:
        if key in site:
            found += [ttl for block in blocks_of(site, key) if isinstance(block, dict) for ttl in control_ttls(block)]
    for key in _NESTED_BLOCK:
        if isinstance(site.get(key), dict):
            found += control_ttls(site[key])
    if marker := site.get("cache_control"):
        found.append(marker.get("ttl") or "5m")
    return found


def mark_last(
    site: Json, marker: Json, can_take: Callable[[Json], bool], key: str = "content", text_type: str = "text"
) -> Json | None:
    content = site.get(key)
    blocks = blocks_of(site, key)
    if isinstance(content, str):  # Only a block can carry a marker.
        blocks = [{"type": text_type, "text": content}]
    for index in reversed(range(len(blocks))):
        block = blocks[index]
        if isinstance(block, dict) and can_take(block) and str(block.get("text", "not text")).strip():
            return {**site, key: [*blocks[:index], {**block, **marker}, *blocks[index + 1 :]]}
    return None


def has_marker(site: Json) -> bool:
    """Whether `unmarked` would take anything out. It copies nothing, since it is asked of every message."""
    for name, value in site.items():
        if name in MARKER_FIELDS and isinstance(value, dict):
            return True
        if name in _NESTED_BLOCK and isinstance(value, dict) and has_marker(value):
            return True
        if name in _NESTED_BLOCKS and isinstance(value, list):
            for block in value:
                if isinstance(block, dict) and has_marker(block):
                    return True
    return False


def unmarked(site: Json, ttl: Ttl | None = None) -> Json:
    """A copy without any provider's markers, or without those of one TTL."""
    return _with_markers(site, lambda marker: None if ttl in (None, marker.get("ttl") or "5m") else marker)


def retimed(site: Json, ttl: Ttl) -> Json:
    """A copy whose markers all have this TTL. OpenAI's breakpoints have none, and stay as they are."""

    def change(marker: Json) -> Json:
        if "type" not in marker:
            return marker
        others = {name: value for name, value in marker.items() if name != "ttl"}
        return others | control(ttl, marker["type"])

    return _with_markers(site, change)


def _with_markers(site: Json, change: Callable[[Json], Json | None]) -> Json:
    copy = dict(site)
    for name in MARKER_FIELDS:
        if isinstance(site.get(name), dict):
            copy[name] = change(site[name])
            if copy[name] is None:
                del copy[name]
    for key in _NESTED_BLOCKS:
        if blocks := blocks_of(site, key):
            changed = ((block, _with_markers(block, change) if isinstance(block, dict) else block) for block in blocks)
            # Bedrock's marker is a block of its own, which goes with it.
            copy[key] = [new for old, new in changed if new or new == old]
    for key in _NESTED_BLOCK:
        if isinstance(site.get(key), dict):
            copy[key] = _with_markers(site[key], change)
    return copy


def without_breakpoints(site: Json) -> Json:
    """The site itself if it has none of OpenAI's markers, else a copy without them."""
    for key in ("content", "output"):
        for part in blocks_of(site, key):
            if isinstance(part, dict) and BREAKPOINT in part:
                return {**site, key: [{k: v for k, v in each.items() if k != BREAKPOINT} for each in site[key]]}
    return site


def within_look_back(blocks: int) -> bool:
    """A marker searches 20 positions, itself the first.

    The Claude API counts a run of calls or of results as one position. Other hosts of Claude may not, so nor does this.
    """
    return blocks < _LOOK_BACK


def setting(request: Mapping[str, Any], name: str) -> Any:
    """The SDKs let `extra_body` override any argument."""
    return (request.get("extra_body") or {}).get(name) or request.get(name)


def top_level_ttl(request: Mapping[str, Any]) -> Ttl | None:
    if marker := setting(request, "cache_control"):
        ttl: Ttl = marker.get("ttl") or "5m"
        return ttl
    return None


def with_top_level_ttl(request: Json, ttl: Ttl) -> Json:
    """The request with this TTL on its top-level marker, if it has one."""
    if not top_level_ttl(request):
        return request
    if "cache_control" in (request.get("extra_body") or {}):
        return request | {"extra_body": retimed(request["extra_body"], ttl)}
    return request | retimed({"cache_control": request["cache_control"]}, ttl)
