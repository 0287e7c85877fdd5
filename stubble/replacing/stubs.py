"""The stub that masking would put in the place of a result or of a call's arguments, and what that would save."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import masking
from masking import Item
from masking.stubs import is_never_masked
from offload import Output, Stored
from offload.text import serialisable
from offload.tool_name import is_retrieval_tool
from stubble.formats.neutral import Replaced
from stubble.formats.plain import digest, dumps
from stubble.ledger.records import Replacement
from stubble.prompt.edited import Edited, edited_field
from stubble.prompt.media import IMAGE_UNITS
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt
from stubble.replacing.names import NameKeeper, allowance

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
    ending: str = ""
    kept: str = ""
    output: Output | None = None
    of: Replaced = "text and images"

    def item(self, start: float, scale: float, *, may_change: bool) -> Item:
        """The savings in tokens. A result that must not change saves nothing."""
        own = self.sizes
        item = Item(own.kind, own.exchange, start, path=own.path, call=own.call, content=own.content)
        item.retrieved, item.tool = own.retrieved, self.result.value.tool
        if may_change:
            item.saving, item.fragments_saving = scale * own.saving, scale * own.fragments_saving
        return item

    def text(self, citation: str, with_fragments: bool, edited: Edited | None = None) -> str:
        """Even a stub without fragments has a command's last line."""
        title = self.title
        if edited and self.result.files_read:
            title += f", {edited_field(edited)}"
        lines = self.fragments if with_fragments else ()
        # A fragment may be cut short, and the last of a command that came as JSON is only a bracket.
        if self.ending and lines and self.ending.startswith(lines[-1].removesuffix("…")):
            lines = lines[:-1]
        if self.ending and self.ending not in lines:
            lines += (self.ending,)
        return masking.stub(title, citation, lines)

    def stub(
        self,
        replacer: "Replacer",
        stored: Mapping[str, Stored],
        edited: Edited | None,
        with_fragments: bool,
        names: NameKeeper | None = None,
    ) -> Replacement | None:
        """`stored` says where each output of the batch went. Returns None if this one is not among them."""
        result = self.result
        place = self._place(stored, replacer.store.backend.folder)
        if place is None:
            return None
        shown = self.text(replacer.citation(place), with_fragments, edited)
        if names and (line := names.line(result.parts.output, result.text_units, shown)):
            shown += f"\n{line}"
        return Replacement(
            key=result.key,
            of=self.of,
            content=result.content,
            shown=shown + self.kept,
            refs=(place.ref,),
            origin=masking.origin(result.value),
            title=self.title,
            ending=self.ending,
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

    def stub(self, replacer: "Replacer", stored: Mapping[str, Stored]) -> Replacement | None:
        call, refs = self.result.call, tuple(output.ref for output in self.outputs)
        if not call or not refs or not stored.keys() >= set(refs):
            return None
        shown = json.dumps(self.stubbed(lambda text: replacer.citation(stored[Output(text).ref])), default=str)
        origin, file = self.outputs[0].origin, stored[refs[0]].file
        return Replacement(
            key=call.key, of="arguments", shown=shown, refs=refs, origin=origin, file=file, content=call.content
        )

    def stubbed(self, cite: Callable[[str], str]) -> object:
        arguments = self.result.value.arguments
        if self.whole_tables:
            arguments = _tables_as_text(arguments)
        return masking.stub_arguments(arguments, cite)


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
    if _may_be_masked(result, current):
        _plan_stub_of_result(plan, prompt, replacer, citation)
    if current and "attachments" in current.of:  # They left with its preview, and must not come back.
        plan.of = "text, images and attachments"
    if result.call:
        sizes.call = digest(value.tool, dumps(value.arguments))
    sizes.content, sizes.retrieved = digest(shown, *result.block.images), replacer.reads_back(value)
    return plan


def _may_be_masked(result: ToolResult, current: Replacement | None) -> bool:
    if current:  # A stub never changes.
        return current.is_preview
    return not is_never_masked(result.value, result.parts)


def _plan_stub_of_result(plan: StubPlan, prompt: Prompt, replacer: "Replacer", citation: str) -> None:
    result, current, sizes, images = plan.result, plan.current, plan.sizes, plan.result.block.images
    text, units = result.block.text, result.text_units
    if current:
        text, units = current.shown, replacer.count(current.shown)
    units += IMAGE_UNITS * len(images)
    if not current and _has_copied_pages(prompt, result):
        plan.of, text = "text, images and attachments", result.with_attachments.text
        units = prompt.history.messages[result.position].parsed.block_units[result.index]
    if units < _SMALLEST_SAVING_UNITS and not current:  # Not even an empty stub would be worth it.
        return
    if current:
        plan.title, plan.ending = current.title, current.ending
    else:
        plan.title = replacer.title(result.value, sizes.kind)
        plan.fragments = tuple(masking.fragments(result.parts.output, sizes.kind))
    if not current or current.shown != result.block.text:  # Otherwise it was fed back, and its output is gone.
        plan.ending = replacer.ending(result.value)
    plan.kept = serialisable(result.parts.kept_text(prompt.room.for_kept_chars()))
    # A preview has stored the text already, but not the images.
    if images or not current:
        # Pointers are no use once they are out of the prompt, so it is the whole text that is stored.
        stored_text = result.block.text if current and current.sources else text
        plan.output = Output(stored_text, masking.origin(result.value), images)
    # Which names a stub keeps is known only once the batch is, and it seldom fills its allowance.
    names = round(allowance(prompt, units) / 2)
    stub = plan.text(citation, with_fragments=True) + plan.kept
    bare = replacer.count(plan.text(citation, with_fragments=False) + plan.kept) + names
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


def _has_copied_pages(prompt: Prompt, result: ToolResult) -> bool:
    """Other documents stay, since a reply may cite them. The pages of a PDF that was read back are only a copy."""
    if prompt.envelope.from_framework:  # A framework writes the request itself, and keeps the attachments.
        return False
    return bool(result.block.attachments) and is_retrieval_tool(result.value.tool)


def _worthwhile(saving: float) -> float:
    if saving < _SMALLEST_SAVING_UNITS:
        return 0
    return saving
