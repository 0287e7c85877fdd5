"""`cache_control` markers for the Messages API."""

from collections.abc import Mapping, Sequence
from typing import Any

from cachestake.adapters import FIRST_MESSAGE, SYSTEM, TOOLS, Json
from cachestake.adapters.blocks import blocks_of, control, control_ttls, mark_last, top_level_ttl, within_look_back
from cachestake.hints import Ttl

# Listed rather than excluded: a block of a type added later may not take a marker.
_MARKABLE = frozenset({"text", "image", "document", "search_result", "tool_use", "tool_result", "compaction"})


class AnthropicAdapter:
    def slots(self, request: Mapping[str, Any]) -> int:
        return 3 if self.automatic_ttl(request) else 4

    def sites(self, request: Mapping[str, Any]) -> list[Json]:
        return [{"content": request.get("tools")}, {"content": request.get("system")}, *request["messages"]]

    def with_sites(self, request: Mapping[str, Any], sites: Sequence[Json]) -> Json:
        head = {"tools": sites[TOOLS]["content"], "system": sites[SYSTEM]["content"]}
        return {**request, **{k: v for k, v in head.items() if v}, "messages": list(sites[FIRST_MESSAGE:])}

    def system_site(self, sites: Sequence[Json]) -> int:
        return SYSTEM

    def ttls(self, site: Json) -> list[Ttl]:
        return control_ttls(site)

    def automatic_ttl(self, request: Mapping[str, Any]) -> Ttl | None:
        return top_level_ttl(request)

    def marked(self, site: Json, ttl: Ttl) -> Json | None:
        if site.get("clear_at"):
            return None
        return mark_last(site, {"cache_control": control(ttl)}, _takes_marker if "role" in site else _is_loaded)

    def reaches(self, between: Sequence[Json]) -> bool:
        return within_look_back(sum(len(blocks_of(site)) or 1 for site in between))


def _takes_marker(block: Json) -> bool:
    return block.get("type") in _MARKABLE


def _is_loaded(tool_or_system_block: Json) -> bool:
    return not tool_or_system_block.get("defer_loading")
