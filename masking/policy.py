"""The settings of masking, and the values that a plan is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from masking.kinds import Kind, setting_for

Part = Literal["results", "fragments", "replaced_text", "arguments"]


@dataclass(frozen=True)
class Bands:
    """The pressure from which each kind of result may be masked. `lookup` also covers searches and reads."""

    lookup: float = 0.60
    shell: float = 0.80
    edit: float = 0.85
    agent: float = 0.85
    other: float = 0.80

    def of(self, kind: Kind) -> float:
        if kind in ("search", "read"):
            return self.lookup
        band: float = getattr(self, kind)
        return band

    @property
    def lowest(self) -> float:
        return min(self.lookup, self.shell, self.edit, self.agent, self.other)


@dataclass(frozen=True)
class Policy:
    """`clear_at_least` is a share of the prompt below 1, else tokens. Unset, the cache's prices decide.

    With `keep_files`, a file that the agent read waits for the edit band, and no batch stubs the text that it wrote.
    `tool_bands` gives a tool, by name or pattern, a band in place of its kind's.
    """

    bands: Bands = field(default_factory=Bands)
    keep: int = 3
    clear_at_least: float | None = None
    spare: float = 0.15
    keep_files: bool = False
    tool_bands: Mapping[str, float] = field(default_factory=dict, hash=False)

    def band_of(self, kind: Kind, tool: str = "") -> float:
        if own := setting_for(tool, self.tool_bands):
            return own
        if self.keep_files and kind == "read":
            return max(self.bands.lookup, self.bands.edit)
        return self.bands.of(kind)


@dataclass(slots=True)
class Item:
    """One result in the prompt. Equal `call`s are the same call made again, and equal `content`s the same text.

    `start` counts the tokens ahead of it. The savings are the tokens freed by its stub, then by dropping the stub's
    fragments; and by stubbing the text that its edit replaced, then the call's other large arguments. One that must
    not be touched has no savings.
    """

    kind: Kind
    exchange: int
    start: float
    saving: float = 0
    fragments_saving: float = 0
    replaced_text_saving: float = 0
    arguments_saving: float = 0
    path: str = ""
    call: str = ""
    content: str = ""
    retrieved: bool = False
    tool: str = ""

    def saving_of(self, part: Part) -> float:
        if part == "results":
            return self.saving
        saving: float = getattr(self, f"{part}_saving")
        return saving


@dataclass(frozen=True)
class Cache:
    """Prices are relative to an uncached token. `entries` are the prefixes, in tokens, that can be read back.

    `cold` says that the prompt is to be written whole in any case, and `expired` that a pause is the cause.
    """

    read_price: float = 0.1
    write_price: float = 1.25
    entries: Sequence[float] = ()
    cold: bool = False
    expired: bool = False


@dataclass(frozen=True)
class Prompt:
    """`items` are oldest first. The last `unseen` of them have not been shown to the model yet."""

    items: Sequence[Item]
    tokens: float
    budget: float
    unseen: int = 0
    cache: Cache = field(default_factory=Cache)


@dataclass(frozen=True)
class Batch:
    """The items, by index, that give up each part. `fragments` implies a stub, and `arguments` the replaced text."""

    reason: str
    freed: float
    results: frozenset[int] = frozenset()
    fragments: frozenset[int] = frozenset()
    replaced_text: frozenset[int] = frozenset()
    arguments: frozenset[int] = frozenset()
