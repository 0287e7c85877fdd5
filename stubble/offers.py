"""What masking a result would put in its place, and what that would save."""

import json
from dataclasses import dataclass

import masking
from masking import Item, Kind
from offload import Output, Stored
from offload.output import REFERENCE_CHARS
from stubble.draft import Draft
from stubble.formats.plain import digest, dumps
from stubble.history import Slot
from stubble.measure import IMAGE_UNITS
from stubble.records import Replacement

# A result that its stub barely shortens is worth more as it is.
_SMALLEST_SAVING_UNITS = 15


@dataclass(frozen=True, slots=True)
class Offer:
    """Savings are in units. With `output`, that has to be stored first. Otherwise `standing` has a reference."""

    slot: Slot
    standing: Replacement | None
    kind: Kind
    title: str = ""
    fragments: tuple[str, ...] = ()
    output: Output | None = None
    saving: int = 0
    fragments_saving: int = 0
    arguments_saving: int = 0
    call: str = ""
    content: str = ""
    path: str = ""
    retrieved: bool = False

    def item(self, start: float, scale: float) -> Item:
        savings = (scale * self.saving, scale * self.fragments_saving, scale * self.arguments_saving)
        return Item(self.kind, self.slot.exchange, start, *savings, self.path, self.call, self.content, self.retrieved)


def offer(draft: Draft, slot: Slot) -> Offer:
    """Kept on the slot, since pressure can stay inside a band for many calls."""
    standing = draft.standing(slot)
    inputs = (standing, draft.wording.tool, slot.call and draft.view.is_replaced(slot.call.key))
    if slot.memo is None or slot.memo[0] != inputs:
        slot.memo = inputs, _make_offer(draft, slot, standing)
    made: Offer = slot.memo[1]
    return made


def stub_for(draft: Draft, offer: Offer, stored: Stored | None, *, with_fragments: bool) -> Replacement:
    """`stored` says where the offer's output went."""
    key, standing = offer.slot.key, offer.standing
    if standing and not standing.is_preview:
        bare = masking.without_fragments(standing.shown)
        return standing.model_copy(update={"key": key, "shown": bare, "reuses_ref": True})
    stored = stored or _where(standing)
    return Replacement(
        key=key,
        of="text and images",
        shown=masking.stub(offer.title, draft.wording.citation(stored), offer.fragments if with_fragments else ()),
        refs=(stored.ref,),
        origin=masking.origin(offer.slot.result),
        path=stored.path,
        reuses_ref=offer.output is None,
    )


def argument_outputs(slot: Slot) -> list[Output]:
    """The large texts in a call's arguments."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return ""

    masking.stub_arguments(slot.result.arguments, collect)
    return [Output(text, f"an argument of {masking.origin(slot.result)}") for text in texts]


def stubbed_arguments(draft: Draft, slot: Slot, key: str, stored: dict[str, Stored]) -> Replacement:
    outputs = argument_outputs(slot)
    arguments = masking.stub_arguments(
        slot.result.arguments, lambda text: draft.wording.citation(stored[Output(text).ref])
    )
    refs = tuple(output.ref for output in outputs)
    return Replacement(key=key, of="arguments", shown=json.dumps(arguments), refs=refs, origin=outputs[0].origin)


def _make_offer(draft: Draft, slot: Slot, standing: Replacement | None) -> Offer:
    wording, result, count = draft.wording, slot.result, draft.history.meter.count
    kind = wording.kind(result)
    if masking.matches(result.tool, draft.config.exclude_tools):
        return Offer(slot, standing, kind, path=result.path)
    text = standing.shown if standing else result.text
    title, fragments, output = standing.title if standing else wording.title(result), [], None
    if standing and not standing.is_preview:
        units = whole = count(text)
        bare = count(masking.without_fragments(text))
    else:
        if not standing or slot.block.images:
            output = Output(text, masking.origin(result), slot.block.images)
        fragments = [] if standing else masking.fragments(text, kind)
        stub = masking.stub(title, _sample_citation(draft), fragments)
        units = count(text) + IMAGE_UNITS * len(slot.block.images)
        whole = count(stub) if len(stub) < len(text) or slot.block.images else units
        bare = count(masking.without_fragments(stub))
    saving = _worthwhile(units - whole)
    return Offer(
        slot,
        standing,
        kind,
        title,
        tuple(fragments),
        output,
        saving,
        fragments_saving=_worthwhile(units - saving - bare) if text else 0,
        arguments_saving=_arguments_saving(draft, slot) if kind == "edit" else 0,
        call=digest(result.tool, dumps(result.arguments)) if slot.call else "",
        content=digest(text, *slot.block.images),
        path=result.path,
        retrieved=wording.reads_back(result),
    )


def _arguments_saving(draft: Draft, slot: Slot) -> int:
    if not slot.call or draft.view.is_replaced(slot.call.key):
        return 0
    arguments, meter = slot.result.arguments, draft.history.meter
    stubbed = masking.stub_arguments(arguments, lambda text: _sample_citation(draft))
    return _worthwhile(meter.argument_units(arguments) - meter.argument_units(stubbed))


def _sample_citation(draft: Draft) -> str:
    """As long as a real one, for sizing a stub before anything is stored."""
    ref = "0f" * (REFERENCE_CHARS // 2)
    return draft.wording.citation(Stored(ref, f"{draft.wording.store.backend.folder}/pack-{ref}.txt", 0, (1000, 2000)))


def _where(preview: Replacement | None) -> Stored:
    assert preview, "an offer has an output to store, or a preview whose output is stored"
    return Stored(preview.refs[0], preview.path, 0)


def _worthwhile(saving: int) -> int:
    return saving if saving >= _SMALLEST_SAVING_UNITS else 0
