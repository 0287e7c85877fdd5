"""One adapter for each way of writing a marker. The rules that they share are in `placement`."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cachestake.hints import Ttl

Json = dict[str, Any]

TOOLS, SYSTEM, FIRST_MESSAGE = range(3)


class Adapter(Protocol):
    """Sees a request as a row of sites: its tools, its system prompt, then each message."""

    def slots(self, request: Mapping[str, Any]) -> int:
        """How many markers the request may carry."""

    def sites(self, request: Mapping[str, Any]) -> list[Json]: ...

    def with_sites(self, request: Mapping[str, Any], sites: Sequence[Json]) -> Json: ...

    def system_site(self, sites: Sequence[Json]) -> int: ...

    def ttls(self, site: Json) -> list[Ttl]:
        """One for each marker that the site already has."""

    def automatic_ttl(self, request: Mapping[str, Any]) -> Ttl | None:
        """Set if the provider will mark the last message by itself."""

    def marked(self, site: Json, ttl: Ttl) -> Json | None:
        """A copy with a marker on its last block that can take one, if any can."""

    def reaches(self, between: Sequence[Json]) -> bool:
        """Whether a marker finds an entry that lies these sites behind it."""
