"""One record for each answered call: what the provider billed, and what the call would have been the other way."""

from typing import Literal

from pydantic import AliasChoices, BaseModel, Field

from cachestake import TTL_SECONDS, Marker, Ttl
from masking import Bands
from stubble.formats.neutral import SideUsage, Usage
from stubble.models import Terms


class Side(BaseModel, frozen=True):
    """A prompt's estimated size, and how much of its start the call before had sent too."""

    tokens: int
    repeated: int


class CallRecord(BaseModel, frozen=True):
    """In mode "on" the provider got the `edited` prompt, and in mode "shadow" the `whole` one.

    `edited.repeated` is what stubble expected the cache to hold, so it allows for expiry and for its own edits.
    `whole.repeated` allows only for the caller's changes.
    """

    at: float
    model: str
    # A digest of the first message, which tells an agent from the sub-agents that share its id.
    opening: str = ""
    mode: Literal["on", "shadow"] = "on"
    # The `holdout` setting at the time, and whether it put this conversation in shadow mode.
    holdout: float = 0
    held_out: bool = False
    # The hash of the parent's id, for a sub-agent. It is held out with its parent, so the two are compared as one.
    parent_key: str = ""
    edited: Side
    whole: Side
    # The size of the model's last reply and of what followed it.
    latest_tokens: int = 0
    # The size of all that stubble has taken out, and the tokens that the estimates above count for a unit.
    withheld_units: int = 0
    scale: float = 1
    # Whether this call changed history that had already been sent.
    rewrites: bool = False
    # The TTL of the last marker in the edited prompt, and in the caller's own request if that had any.
    ttl: Ttl | None = None
    callers_ttl: Ttl | None = None
    # The tokens after the caller's last marker, which its own request would not have cached.
    past_callers_marker: int = 0
    # The tokens of the edited prompt up to its last one-hour marker.
    marked_for_an_hour: int = 0
    markers: tuple[Marker, ...] = ()
    # How long the provider keeps an entry where markers do not set that.
    cache_seconds: int = 0
    # The ledger's first `events` had been decided. Those in `lapsed` did not apply to this history.
    events: int = 0
    lapsed: tuple[int, ...] = ()
    # A survey of the prompt: the `place` of each replacement in it. It is made only where some may have gone: after
    # an edit, and when the caller has not simply added to its history. Format version 2 made it only after a cut.
    places: tuple[str, ...] | None = Field(default=None, validation_alias=AliasChoices("places", "outlasting_cut"))
    # The reference of the cut whose note that survey found, or empty if it found none.
    note_ref: str | None = None
    # The bands, and the budget that they worked against. Format version 2 did not record them.
    bands: Bands | None = None
    budget: int = 0
    # What only stubble made necessary: the retrieval tool's definition, the calls and results of the latest exchange
    # that read something back, and a summary's input. With `only_reads_back`, the whole call was made for that.
    tool_tokens: int = 0
    read_back_tokens: int = 0
    only_reads_back: bool = False
    summary_tokens: int = 0
    summary_cache_read: int = 0
    summary_output_tokens: int = 0
    # The size at which the host compacts by itself, and that of the prompt up to the model's first reply.
    compacts_at: int | None = None
    opening_tokens: int = 0
    # Whether this is the host's own request for a summary. Then only its time, model, mode and usage are known.
    is_host_compaction: bool = False
    # From the provider. `input_tokens` includes those read from the cache and written to it.
    input_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int | None = None
    cache_write_12h: int | None = None
    output_tokens: int = 0
    terms: Terms = Terms()
    other_models: tuple[SideUsage, ...] = ()
    # What the server cleared from the prompt because stubble had asked it to.
    cleared_tokens: int = 0

    @property
    def callers_cache_seconds(self) -> int:
        """How long the provider would have kept the caller's own request."""
        if self.callers_ttl:
            return TTL_SECONDS[self.callers_ttl]
        return self.cache_seconds

    def with_usage(self, usage: Usage) -> "CallRecord":
        cache = ("cache_read", "cache_write", "cache_write_1h", "cache_write_12h")
        alike = {name: getattr(usage, name) for name in (*cache, "output_tokens", "terms", "other_models")}
        return self.model_copy(update={"input_tokens": usage.billed_tokens, **alike})
