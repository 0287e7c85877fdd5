"""The stub that masking would put in the place of a result or of a call's arguments, and what that would save."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import masking
from masking import Item
from offload import Output, Stored
from stubble.formats.plain import digest, dumps
from stubble.ledger.records import Replacement
from stubble.prompt.measure import IMAGE_UNITS
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt
from stubble.replacing.names import NameKeeper, allowance, without_fragments

if TYPE_CHECKING:
    from stubble.replacing.replacer import Replacer

# A result that its stub barely shortens is worth more as it is.
_SMALLEST_SAVING_UNITS = 40
# A list or a table of short values is stubbed as a whole once it is this long.
_BULKY_CHARS = 4000


@dataclass(frozen=True, slots=True)
class StubPlan:
    """`sizes` holds the savings in units. `output` has to be stored first, unless the `current` preview or stub did."""

    result: ToolResult
    current: Replacement | None
    sizes: Item
    title: str = ""
    fragments: tuple[str, ...] = ()
    output: Output | None = None

    @property
    def is_stub(self) -> bool:
        return bool(self.current and not self.current.is_preview)

    def item(self, start: float, scale: float, may_change_result: bool, may_change_call: bool) -> Item:
        """The savings in tokens. A part that must not change saves nothing."""
        own, result, call = self.sizes, scale * may_change_result, scale * may_change_call
        of_result = result * own.saving, result * own.fragments_saving
        of_call = call * own.replaced_text_saving, call * own.arguments_saving
        return Item(own.kind, own.exchange, start, *of_result, *of_call, own.path, own.call, own.content, own.retrieved)

    def stub(
        self, replacer: "Replacer", stored: Mapping[str, Stored], with_fragments: bool, names: NameKeeper | None = None
    ) -> Replacement | None:
        """`stored` says where each output of the batch went. Returns None if this one is not among them."""
        key, current, folder = self.result.key, self.current, replacer.store.backend.folder
        if current and not current.is_preview:
            bare = without_fragments(current.shown)
            return current.model_copy(
                update={"key": key, "content": self.result.content, "shown": bare, "reuses_ref": True}
            )
        place = stored.get(self.output.ref) if self.output else None
        if current and not self.output:
            place = Stored(
                current.refs[0], str(folder / current.file) if folder and current.file else None, 0, current.lines
            )
        if place is None:
            return None
        shown = masking.stub(self.title, replacer.citation(place), self.fragments if with_fragments else ())
        if names and (line := names.line(self.result.block.text, shown)):
            shown += f"\n{line}"
        return Replacement(
            key=key,
            of="text, images and attachments" if current and "attachments" in current.of else "text and images",
            content=self.result.content,
            shown=shown,
            refs=(place.ref,),
            origin=masking.origin(self.result.value),
            file=place.file,
            reuses_ref=self.output is None,
        )


@dataclass(frozen=True)
class LargeArguments:
    """The large arguments of the call that `slot` answers, such as the content of a file that it wrote."""

    result: ToolResult
    only_replaced_text: bool = False
    whole_tables: bool = True

    def outputs(self) -> list[Output]:
        texts: list[str] = []

        def collect(text: str) -> str:
            texts.append(text)
            return ""

        self.stubbed(collect)
        return [Output(text, f"an argument of {masking.origin(self.result.value)}") for text in texts]

    def stub(self, replacer: "Replacer", stored: Mapping[str, Stored], key: str) -> Replacement | None:
        outputs = self.outputs()
        refs, origin = tuple(output.ref for output in outputs), outputs[0].origin
        if not stored.keys() >= set(refs):
            return None
        shown = json.dumps(self.stubbed(lambda text: replacer.citation(stored[Output(text).ref])), default=str)
        file, content = stored[refs[0]].file, self.result.call.content if self.result.call else ""
        return Replacement(key=key, of="arguments", shown=shown, refs=refs, origin=origin, file=file, content=content)

    def stubbed(self, cite: Callable[[str], str]) -> object:
        arguments = self.result.value.arguments
        if not self.only_replaced_text and self.whole_tables:
            arguments = _tables_as_text(arguments)
        return masking.stub_arguments(arguments, cite, only_replaced_text=self.only_replaced_text)


def _tables_as_text(value: Any) -> Any:
    """A bulky list or table of short values becomes its JSON inside a value of the same type, to be stubbed."""

    def is_bulky(each: Any) -> bool:
        return len(dumps(masking.stub_arguments(each, lambda _: ""))) > _BULKY_CHARS

    if not isinstance(value, dict | list) or not is_bulky(value):
        return value
    if isinstance(value, list):
        return [dumps(value)]
    shrunk = {name: _tables_as_text(item) for name, item in value.items()}
    return {"json": dumps(value)} if is_bulky(shrunk) else shrunk


def plan_stub(prompt: Prompt, replacer: "Replacer", result: ToolResult, current: Replacement | None) -> StubPlan:
    value, images, count = result.value, result.block.images, replacer.count
    sizes = Item(replacer.kind(value), result.exchange, 0, path=value.path)
    if result.by_program or masking.is_excluded(value, prompt.config.exclude_tools):
        return StubPlan(result, current, sizes)
    # Nothing is stored yet, so stubs are sized with a citation that is as long as a real one.
    ref = Output("any").ref
    citation = replacer.citation(Stored(ref, f"{replacer.store.backend.folder}/pack-{ref}.txt", 0, (1000, 2000)))
    text, title = (current.shown, current.title) if current else (value.text, replacer.title(value))
    fragments, output = [] if current else masking.fragments(text, sizes.kind), None
    if is_stub := bool(current and not current.is_preview):
        units = whole = count(text)
        bare = count(without_fragments(text))
    else:
        # Pointers are no use once they are out of the prompt, so it is the whole text that is stored with any images.
        stored_text = value.text if current and current.sources else text
        output = Output(stored_text, masking.origin(value), images) if images or not current else None
        stub, units = masking.stub(title, citation, fragments), count(text) + IMAGE_UNITS * len(images)
        # Which names a stub keeps is known only once the batch is, and it seldom fills its allowance.
        names = round(allowance(prompt, units) / 2)
        whole = count(stub) + names if len(stub) < len(text) or images else units
        bare = count(without_fragments(stub)) + names
    sizes.saving = _worthwhile(units - whole)
    sizes.fragments_saving = max(0, whole - bare) if sizes.saving or is_stub else _worthwhile(units - bare)
    if sizes.kind == "edit" and result.call:
        measure, earlier = prompt.history.meter.argument_units, prompt.view.decision(result.call.key)
        now = measure(json.loads(earlier.shown) if earlier else value.arguments)
        partly, wholly = (measure(LargeArguments(result, only).stubbed(lambda _: citation)) for only in (True, False))
        sizes.replaced_text_saving = _worthwhile(now - partly)
        sizes.arguments_saving = _worthwhile(now - sizes.replaced_text_saving - wholly)
    sizes.call = digest(value.tool, dumps(value.arguments)) if result.call else ""
    sizes.content, sizes.retrieved = digest(text, *images), replacer.reads_back(value)
    return StubPlan(result, current, sizes, title, tuple(fragments), output)


def _worthwhile(saving: float) -> float:
    return saving if saving >= _SMALLEST_SAVING_UNITS else 0
