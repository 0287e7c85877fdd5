"""Markers for OpenAI's two formats: its own breakpoints, or `cache_control` for Claude behind a gateway."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from cachestake.adapters import FIRST_MESSAGE, TOOLS, Json
from cachestake.adapters.blocks import (
    BREAKPOINT,
    blocks_of,
    control,
    control_ttls,
    mark_last,
    setting,
    top_level_ttl,
    within_look_back,
)
from cachestake.hints import Ttl

_INPUT_PARTS = frozenset({"text", "image_url", "input_text", "input_image", "input_file"})
_INPUT_ROLES = ("system", "developer", "user", "tool")
_TOOL_OUTPUTS = ("function_call_output", "custom_tool_call_output")


class _MessageSites:
    """Only messages take markers in these formats, and the system prompt is the first of them."""

    def __init__(self, key: str = "messages") -> None:
        self._key = key

    def sites(self, request: Mapping[str, Any]) -> list[Json]:
        messages = request.get(self._key) or []
        return [{}, {}, *([{"role": "user", "content": messages}] if isinstance(messages, str) else messages)]

    def with_sites(self, request: Mapping[str, Any], sites: Sequence[Json]) -> Json:
        messages = list(sites[FIRST_MESSAGE:])
        return {**request, self._key: messages} if messages else dict(request)

    def system_site(self, sites: Sequence[Json]) -> int:
        """`instructions` cannot be marked, so without a system message the first message stands in."""
        leading = takewhile(lambda site: site.get("role") in ("system", "developer"), sites[FIRST_MESSAGE:])
        return min(len(sites) - 1, FIRST_MESSAGE + max(0, len(list(leading)) - 1))


class OpenAIAdapter(_MessageSites):
    """Explicit breakpoints, for GPT-5.6 and later. `key` is "messages" for Chat and "input" for Responses."""

    def slots(self, request: Mapping[str, Any]) -> int:
        return 3 if self.automatic_ttl(request) else 4

    def ttls(self, site: Json) -> list[Ttl]:
        return ["5m" for part in blocks_of(site) + blocks_of(site, "output") if part.get(BREAKPOINT)]

    def automatic_ttl(self, request: Mapping[str, Any]) -> Ttl | None:
        options = setting(request, "prompt_cache_options")
        return None if options and options.get("mode") == "explicit" else "5m"

    def marked(self, site: Json, ttl: Ttl) -> Json | None:
        is_output = site.get("type") in _TOOL_OUTPUTS
        if not is_output and site.get("role") not in _INPUT_ROLES:
            return None
        return mark_last(
            site,
            {BREAKPOINT: {"mode": "explicit"}},
            lambda part: part.get("type") in _INPUT_PARTS,
            key="output" if is_output else "content",
            text_type="text" if self._key == "messages" else "input_text",
        )

    def reaches(self, between: Sequence[Json]) -> bool:
        """Explicit mode finds an entry only at a breakpoint that is still in the request."""
        return not between


class GatewayAdapter(_MessageSites):
    """`cache_control` on content parts, as OpenRouter and LiteLLM pass it on to Claude."""

    def sites(self, request: Mapping[str, Any]) -> list[Json]:
        return [{"content": request.get("tools")}, {}, *request["messages"]]

    def with_sites(self, request: Mapping[str, Any], sites: Sequence[Json]) -> Json:
        tools = sites[TOOLS]["content"]
        return {**super().with_sites(request, sites), **({"tools": tools} if tools else {})}

    def slots(self, request: Mapping[str, Any]) -> int:
        return 3 if self.automatic_ttl(request) else 4

    def ttls(self, site: Json) -> list[Ttl]:
        return control_ttls(site)

    def automatic_ttl(self, request: Mapping[str, Any]) -> Ttl | None:
        return top_level_ttl(request)

    def marked(self, site: Json, ttl: Ttl) -> Json | None:
        return mark_last(site, {"cache_control": control(ttl)}, lambda part: part.get("type") == "text")

    def reaches(self, between: Sequence[Json]) -> bool:
        lists = ("content", "tool_calls", "thinking_blocks")
        return within_look_back(sum(1 + sum(len(blocks_of(site, key)) for key in lists) for site in between))
