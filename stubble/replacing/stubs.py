"""The stub that masking would put in the place of a result or of a call's arguments, and what that would save."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import masking
from masking import Item
from offload import Output, Stored
from stubble.formats.plain import digest, dumps
from stubble.ledger.records import Replacement
from stubble.prompt.measure import IMAGE_UNITS
from stubble.prompt.messages import ToolCall, ToolResult
from stubble.prompt.prompt import Prompt
from stubble.replacing.names import NameKeeper, allowance, without_fragments

if TYPE_CHECKING:
    from stubble.replacing.replacer import Replacer

# A result that its stub barely shortens is worth more as it is.
_SMALLEST_SAVING_UNITS = 40
# A list or a table of short values is stubbed as a whole once it is this long.
_BULKY_CHARS = 4000
_SAMPLE_REF = Output("any").ref


@dataclass(slots=True)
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
        own = self.sizes
        item = Item(own.kind, own.exchange, start, path=own.path, call=own.call, content=own.content)
        item.retrieved = own.retrieved
        if may_change_result:
            item.saving = scale * own.saving
            item.fragments_saving = scale * own.fragments_saving
        if may_change_call:
            item.replaced_text_saving = scale * own.replaced_text_saving
            item.arguments_saving = scale * own.arguments_saving
        return item

    def stub(
        self, replacer: "Replacer", stored: Mapping[str, Stored], with_fragments: bool, names: NameKeeper | None = None
    ) -> Replacement | None:
        """`stored` says where each output of the batch went. Returns None if this one is not among them."""
        result, current = self.result, self.current
        if current and self.is_stub:  # All that it can still lose is its fragments.
            bare = without_fragments(current.shown)
            return current.model_copy(
                update={"key": result.key, "content": result.content, "shown": bare, "reuses_ref": True}
            )
        place = self._place(stored, replacer.store.backend.folder)
        if place is None:
            return None
        shown = masking.stub(self.title, replacer.citation(place), self.fragments if with_fragments else ())
        if names and (line := names.line(result.block.text, result.text_units, shown)):
            shown += f"\n{line}"
        return Replacement(
            key=result.key,
            of="text, images and attachments" if current and "attachments" in current.of else "text and images",
            content=result.content,
            shown=shown,
            refs=(place.ref,),
            origin=masking.origin(result.value),
            file=place.file,
            reuses_ref=self.output is None,
        )

    def _place(self, stored: Mapping[str, Stored], folder: Path | None) -> Stored | None:
        if self.output:
            return stored.get(self.output.ref)
        if not self.current:
            return None
        # It was stored when it got its preview.
        path = str(folder / self.current.file) if folder and self.current.file else None
        return Stored(self.current.refs[0], path, 0, self.current.lines)


@dataclass(frozen=True)
class LargeArguments:
    """The large arguments of the call that `result` answers, such as the content of a file that it wrote."""

    result: ToolResult
    only_replaced_text: bool = False
    whole_tables: bool = True

    @cached_property
    def outputs(self) -> list[Output]:
        texts: list[str] = []

        def collect(text: str) -> str:
            texts.append(text)
            return ""

        self.stubbed(collect)
        origin = f"an argument of {masking.origin(self.result.value)}"
        return [Output(text, origin) for text in texts]

    def stub(self, replacer: "Replacer", stored: Mapping[str, Stored], key: str) -> Replacement | None:
        outputs = self.outputs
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
    if is_bulky(shrunk):
        return {"json": dumps(value)}
    return shrunk


def plan_stub(prompt: Prompt, replacer: "Replacer", result: ToolResult, current: Replacement | None) -> StubPlan:
    """`current` is the preview, the pointers or the stub that the result is shown as now, if it is not whole."""
    value = result.value
    plan = StubPlan(result, current, Item(replacer.kind(value), result.exchange, 0, path=value.path))
    if result.by_program or masking.is_excluded(value, prompt.config.exclude_tools):
        return plan
    # Nothing is stored yet, so stubs are sized with a citation that is as long as a real one.
    path = f"{replacer.store.backend.folder}/pack-{_SAMPLE_REF}.txt"
    citation = replacer.citation(Stored(_SAMPLE_REF, path, 0, (1000, 2000)))
    sizes, shown = plan.sizes, current.shown if current else value.text
    if plan.is_stub:
        sizes.fragments_saving = max(0, replacer.count(shown) - replacer.count(without_fragments(shown)))
    else:
        _plan_first_stub(plan, prompt, replacer, citation)
    if sizes.kind == "edit" and result.call:
        _size_arguments(plan, prompt, result.call, citation)
    if result.call:
        sizes.call = digest(value.tool, dumps(value.arguments))
    sizes.content, sizes.retrieved = digest(shown, *result.block.images), replacer.reads_back(value)
    return plan


def _plan_first_stub(plan: StubPlan, prompt: Prompt, replacer: "Replacer", citation: str) -> None:
    result, current, sizes, images = plan.result, plan.current, plan.sizes, plan.result.block.images
    text, units = result.block.text, result.text_units
    if current:
        text, units = current.shown, replacer.count(current.shown)
    units += IMAGE_UNITS * len(images)
    if units < _SMALLEST_SAVING_UNITS and not current:  # Not even an empty stub would be worth it.
        return
    if current:
        plan.title = current.title
    else:
        plan.title = replacer.title(result.value, sizes.kind)
        plan.fragments = tuple(masking.fragments(text, sizes.kind))
    # A preview has stored the text already, but not the images.
    if images or not current:
        # Pointers are no use once they are out of the prompt, so it is the whole text that is stored.
        stored_text = result.block.text if current and current.sources else text
        plan.output = Output(stored_text, masking.origin(result.value), images)
    # Which names a stub keeps is known only once the batch is, and it seldom fills its allowance.
    names = round(allowance(prompt, units) / 2)
    stub = masking.stub(plan.title, citation, plan.fragments)
    bare = replacer.count(without_fragments(stub)) + names
    whole = bare
    if len(stub) >= len(text) and not images:
        whole = units
    elif plan.fragments:
        whole = replacer.count(stub) + names
    sizes.saving = _worthwhile(units - whole)
    if sizes.saving:
        sizes.fragments_saving = max(0, whole - bare)
    else:  # It would go straight to a stub without fragments.
        sizes.fragments_saving = _worthwhile(units - bare)


def _size_arguments(plan: StubPlan, prompt: Prompt, call: ToolCall, citation: str) -> None:
    arguments = plan.result.value.arguments
    if earlier := prompt.decisions.by_key.get(call.key):
        arguments = json.loads(earlier.shown)
    partly_stubbed = LargeArguments(plan.result, only_replaced_text=True).stubbed(lambda _: citation)
    wholly_stubbed = LargeArguments(plan.result).stubbed(lambda _: citation)
    if arguments == partly_stubbed == wholly_stubbed:  # None of them is large.
        return
    measure = prompt.history.meter.argument_units
    now = partly = measure(arguments)
    if partly_stubbed != arguments:
        partly = measure(partly_stubbed)
    wholly = measure(wholly_stubbed)
    plan.sizes.replaced_text_saving = _worthwhile(now - partly)
    plan.sizes.arguments_saving = _worthwhile(now - plan.sizes.replaced_text_saving - wholly)


def _worthwhile(saving: float) -> float:
    if saving < _SMALLEST_SAVING_UNITS:
        return 0
    return saving
