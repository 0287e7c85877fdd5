"""`cachePoint` elements for Bedrock's Converse API."""

from collections.abc import Mapping, Sequence
from typing import Any

from cachestake.adapters import FIRST_MESSAGE, SYSTEM, TOOLS, Json
from cachestake.adapters.blocks import blocks_of, control, within_look_back
from cachestake.hints import Ttl

_MARKABLE = frozenset({"text", "image", "document", "toolUse", "toolResult", "toolSpec"})


class BedrockAdapter:
    def slots(self, request: Mapping[str, Any]) -> int:
        return 4

    def sites(self, request: Mapping[str, Any]) -> list[Json]:
        tools = (request.get("toolConfig") or {}).get("tools")
        return [{"content": tools}, {"content": request.get("system")}, *request["messages"]]

    def with_sites(self, request: Mapping[str, Any], sites: Sequence[Json]) -> Json:
        staked = {**request, "messages": list(sites[FIRST_MESSAGE:])}
        if tools := sites[TOOLS]["content"]:
            staked["toolConfig"] = {**request["toolConfig"], "tools": tools}
        if system := sites[SYSTEM]["content"]:
            staked["system"] = system
        return staked

    def system_site(self, sites: Sequence[Json]) -> int:
        return SYSTEM

    def ttls(self, site: Json) -> list[Ttl]:
        return [block["cachePoint"].get("ttl", "5m") for block in blocks_of(site) if "cachePoint" in block]

    def automatic_ttl(self, request: Mapping[str, Any]) -> Ttl | None:
        return None

    def marked(self, site: Json, ttl: Ttl) -> Json | None:
        blocks = blocks_of(site)
        ends = [number for number, block in enumerate(blocks, 1) if self._may_follow(block)]
        if not ends:
            return None
        return {**site, "content": [*blocks[: ends[-1]], {"cachePoint": control(ttl, "default")}, *blocks[ends[-1] :]]}

    def reaches(self, between: Sequence[Json]) -> bool:
        return within_look_back(sum(len(blocks_of(site)) for site in between))

    def _may_follow(self, block: Json) -> bool:
        """Bedrock rejects a point directly after any document but a PDF."""
        is_pdf_if_document = block.get("document", {}).get("format", "pdf") == "pdf"
        return bool(_MARKABLE & block.keys() and block.get("text", "not text").strip() and is_pdf_if_document)


class NovaAdapter(BedrockAdapter):
    """Amazon's Nova models cache for five minutes only, and reject a point after a tool, a call or a result."""

    def marked(self, site: Json, ttl: Ttl) -> Json | None:
        return super().marked(site, "5m")

    def _may_follow(self, block: Json) -> bool:
        return super()._may_follow(block) and not block.keys() & {"toolSpec", "toolUse", "toolResult"}
