"""What masking a result would put in its place, and what that would save."""

import json
from dataclasses import dataclass

import masking
from masking import Item, Kind
from offload import Output, Stored
from stubble.drafting.draft import Draft
from stubble.formats.plain import digest, dumps
from stubble.prompt.history import Slot
from stubble.sizing.measure import IMAGE_UNITS
from stubble.state.records import Replacement

# A result that its stub barely shortens is worth more as it is.
_SMALLEST_SAVING_UNITS = 40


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
    replaced_text_saving: int = 0
    arguments_saving: int = 0
    call: str = ""
    content: str = ""
    path: str = ""
    retrieved: bool = False

    def item(self, start: float, scale: float, *, result: bool = True, arguments: bool = True) -> Item:
        """`result` and `arguments` say whether each may be touched."""
        return Item(
            self.kind,
            self.slot.exchange,
            start,
            scale * self.saving * result,
            scale * self.fragments_saving * result,
            scale * self.replaced_text_saving * arguments,
            scale * self.arguments_saving * arguments,
            self.path,
            self.call,
            self.content,
            self.retrieved,
        )


def offer(draft: Draft, slot: Slot) -> Offer:
    """Kept on the slot, since pressure can stay inside a band for many calls."""
    standing = draft.standing(slot)
    inputs = (standing, draft.wording.tool, slot.call and draft.view.decision(slot.call.key))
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
    stored = stored or _where(draft, standing)
    return Replacement(
        key=key,
        of="text and images",
        shown=masking.stub(offer.title, draft.wording.citation(stored), offer.fragments if with_fragments else ()),
        refs=(stored.ref,),
        origin=masking.origin(offer.slot.result),
        file=stored.file,
        reuses_ref=offer.output is None,
    )


def _make_offer(draft: Draft, slot: Slot, standing: Replacement | None) -> Offer:
    wording, result, count = draft.wording, slot.result, draft.history.meter.count
    kind = wording.kind(result)
    if masking.matches(result.tool, draft.config.exclude_tools):
        return Offer(slot, standing, kind, path=result.path)
    text = standing.shown if standing else result.text
    title, fragments, output = standing.title if standing else wording.title(result), [], None
    if is_stub := bool(standing and not standing.is_preview):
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
    replaced_text_saving, arguments_saving = _argument_savings(draft, slot) if kind == "edit" else (0, 0)
    return Offer(
        slot,
        standing,
        kind,
        title,
        tuple(fragments),
        output,
        saving,
        fragments_saving=max(0, units - saving - bare) if saving or is_stub else _worthwhile(units - bare),
        replaced_text_saving=replaced_text_saving,
        arguments_saving=arguments_saving,
        call=digest(result.tool, dumps(result.arguments)) if slot.call else "",
        content=digest(text, *slot.block.images),
        path=result.path,
        retrieved=wording.reads_back(result),
    )


def _argument_savings(draft: Draft, slot: Slot) -> tuple[int, int]:
    """From stubbing the replaced text, and then from stubbing the rest."""
    if not slot.call:
        return 0, 0
    arguments, units = slot.result.arguments, draft.history.meter.argument_units
    earlier = draft.view.decision(slot.call.key)
    now = units(json.loads(earlier.shown) if earlier else arguments)
    partly, wholly = (
        units(masking.stub_arguments(arguments, lambda text: _sample_citation(draft), only_replaced_text=only))
        for only in (True, False)
    )
    first = _worthwhile(now - partly)
    return first, _worthwhile(now - first - wholly)


def _sample_citation(draft: Draft) -> str:
    """As long as a real one, for sizing a stub before anything is stored."""
    ref = Output("any").ref
    return draft.wording.citation(Stored(ref, f"{draft.wording.store.backend.folder}/pack-{ref}.txt", 0, (1000, 2000)))


def _where(draft: Draft, preview: Replacement | None) -> Stored:
    assert preview, "an offer has an output to store, or a preview whose output is stored"
    folder = draft.wording.store.backend.folder
    return Stored(preview.refs[0], str(folder / preview.file) if folder and preview.file else None, 0)


def _worthwhile(saving: int) -> int:
    return saving if saving >= _SMALLEST_SAVING_UNITS else 0
