"""The only code that takes content out of a prompt. It stores the content first, then gives its replacement."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import masking
from masking import Batch, Describe, Kind, Result
from masking.files import files_read
from masking.kept import KEPT_CHARS, own_output, parts_of
from masking.kinds import setting_for
from masking.outcome import last_line
from offload import Output, Store, Stored, preview
from offload.backends.directory import FOLDER_NAME
from offload.pdf import pdfs_in
from offload.reading import Reading
from offload.references import NO_CITATION, cite
from offload.text import serialisable, to_bytes
from offload.tool_name import TOOL_NAME, is_retrieval_tool
from offload.transcript import TRANSCRIPT_NAME
from stubble.config import Config
from stubble.formats.plain import flattened_text
from stubble.ledger.records import Cut, Replacement
from stubble.notes import search_line, transcript_line
from stubble.prompt.edited import later_edits
from stubble.prompt.measure import Count
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt
from stubble.prompt.tools import lists_tools
from stubble.replacing.archive import Archive, archive_of
from stubble.replacing.names import NameKeeper
from stubble.replacing.stubs import LargeArguments, StubPlan, plan_stub

logger = logging.getLogger("stubble")

_PACK_HEADING_BYTES = 750
# Any conversation's folder, since a fork's history cites its parent's files.
_STORED_FILE = re.compile(rf"\b{FOLDER_NAME.pattern}\b")


@dataclass(frozen=True)
class Replacer:
    """`tool` is the name under which the model has the retrieval tool. Without one, the model reads the files.

    `lacks_file_tool` says that it cannot do that either, and `transcript` is the file for it to grep, if there is one.
    `written` is what this call has stored so far. A call that stored more than the
    caps would evict its own outputs before the model had seen their references.
    """

    config: Config
    store: Store
    count: Count
    describers: dict[str, Describe] = field(default_factory=dict)
    tool: str | None = None
    lacks_file_tool: bool = False
    transcript: Path | None = None
    written: dict[str, Stored] = field(default_factory=dict)

    @property
    def is_readable(self) -> bool:
        return bool(self.tool) or self.cites_files

    @property
    def cites_files(self) -> bool:
        return not self.tool and not self.lacks_file_tool and bool(self.store.backend.folder)

    def for_request(self, retrieval_tool: str | None, *, lacks_file_tool: bool = False) -> "Replacer":
        """The replacer for a request that carries this retrieval tool, or none."""
        tool = retrieval_tool
        if self.config.retrieval == "path":  # The user says that the model can open a file, whatever its tools.
            tool, lacks_file_tool = None, False
        elif self.config.retrieval == "tool":  # The user says that the model has it, though the request may not.
            tool = retrieval_tool or TOOL_NAME
        return replace(self, tool=tool, lacks_file_tool=lacks_file_tool, written={})

    def for_prompt(self, prompt: Prompt) -> "Replacer":
        replacer = self.for_request(prompt.state.retrieval_tool, lacks_file_tool=prompt.state.lacks_file_tool)
        folder = self.store.backend.folder
        # An agent that writes its commands as text lists no tools, but has results.
        is_agent = prompt.history.by_call_id or lists_tools(prompt.envelope, prompt.history)
        if folder and replacer.cites_files and is_agent:
            return replace(replacer, transcript=folder / TRANSCRIPT_NAME)
        return replacer

    def previews(
        self, results: Sequence[Result], chars: int, names: NameKeeper | None = None, kept_chars: int = KEPT_CHARS
    ) -> list[Replacement | None]:
        """Store results, and give their previews without keys. None stands for one that the caps have no room for."""
        outputs = [Output(result.text, masking.origin(result)) for result in results]
        if len(self.written) + len(outputs) > self.config.max_files:
            packed = self._put_pack(outputs)
            places = [packed.get(output.ref) for output in outputs]
        else:
            places = [self._put(output) for output in outputs]
        return [self._preview(*pair, chars, names, kept_chars) for pair in zip(results, places, strict=True)]

    def pack(self, results: Sequence[ToolResult]) -> dict[ToolResult, Stored]:
        """Store results in one file. One that the byte cap has no room for is left out."""
        outputs = {result: Output(result.block.text, masking.origin(result.value)) for result in results}
        stored = self._put_pack(list(outputs.values()))
        return {result: stored[output.ref] for result, output in outputs.items() if output.ref in stored}

    def stubs(self, prompt: Prompt, batch: Batch, plans: Sequence[StubPlan]) -> list[Replacement]:
        """Store a batch as one pack. A result that the byte cap has no room for gets no stub, and so stays."""
        masked = sorted(batch.results | batch.fragments)
        stored = self._put_pack([output for index in masked if (output := plans[index].output)])
        names = NameKeeper(prompt, [plans[index].result for index in masked])
        # The newest results get their names first, since a cut takes the oldest stubs first.
        later, stubs = later_edits(prompt.history), list[Replacement | None]()
        for index in reversed(masked):
            plan = plans[index]
            stubs.insert(0, plan.stub(self, stored, later.get(plan.result), index not in batch.fragments, names))
        return list(filter(None, stubs))

    def argument_stubs(self, results: Sequence[ToolResult]) -> list[Replacement]:
        """Store the large arguments of these results' calls as one pack."""
        calls = [LargeArguments(result) for result in results]
        stored = self._put_pack([output for call in calls for output in call.outputs])
        return list(filter(None, (call.stub(self, stored) for call in calls)))

    def archive(self, prompt: Prompt, cut: Cut) -> Archive:
        archive = archive_of(prompt.view, cut, prompt.ledger)
        if self.store.holds_pack([archive.output]):
            [stored] = self.store.put_pack([archive.output], spare=self.written)
        else:  # A cut is the last resort, so it goes ahead even where the byte cap can hold only the ends of its text.
            stored = self.store.put(archive.output, spare=self.written)
        cut = archive.cut.model_copy(update={"ref": stored.ref, "file": stored.file})
        return replace(
            archive, cut=cut, citation=self.citation(stored), whole=stored.whole, how_to_find=self._how_to_find()
        )

    def plan(self, prompt: Prompt, result: ToolResult) -> StubPlan:
        """The plan is kept on the result, since pressure can stay inside a band for many calls."""
        current = prompt.replacement(result)
        inputs = (current, self.tool, self.describers)
        if result.memo is None or result.memo[0] != inputs:
            result.memo = inputs, plan_stub(prompt, self, result, current)
        plan: StubPlan = result.memo[1]
        return plan

    def kind(self, result: Result) -> Kind:
        return masking.classify(result.tool, result.arguments, self.config.tool_kinds)

    def threshold(self, result: Result) -> int:
        """The tokens past which a result is offloaded."""
        if own := setting_for(result.tool, self.config.tool_offload_over):
            return own
        if self.kind(result) == "read":  # A file may get more, since the next edit will quote it.
            return max(self.config.offload_over, self.config.offload_reads_over)
        return self.config.offload_over

    def title(self, result: Result, kind: Kind | None = None) -> str:
        """A caller that knows the result's `kind` saves working it out again."""
        kind = kind or self.kind(result)
        own = [describe for pattern, describe in self.describers.items() if masking.matches(result.tool, [pattern])]
        if own:
            try:
                return masking.title(result, kind, own[-1])
            except Exception:
                logger.warning("The stub registered for %r failed, so the default is used.", result.tool, exc_info=True)
        return masking.title(result, kind)

    def ending(self, result: Result) -> str:
        """A command's last line, which holds its verdict."""
        if self.kind(result) != "shell":
            return ""
        return last_line(own_output(result))

    def citation(self, stored: Stored) -> str:
        if not self.is_readable:
            return NO_CITATION
        if self.tool or not stored.path:
            return cite(stored.ref)
        if stored.lines:
            return f"{cite(stored.ref)}, lines {stored.lines[0]}-{stored.lines[1]} of {stored.path}"
        return f"{cite(stored.ref)}, {stored.path}"

    def stays_inline(self, result: Result) -> bool:
        if masking.is_excluded(result, self.config.exclude_tools) or masking.is_instructions(result):
            return True
        return self.reads_back(result)

    def reads_back(self, result: Result) -> bool:
        """Whether the call fetched something that was already taken out, by the tool or from its file."""
        if is_retrieval_tool(result.tool):
            return True
        folder = self.store.backend.folder
        if not folder:
            return False
        arguments = "\n".join(flattened_text(result.arguments))
        return folder.name in arguments or bool(_STORED_FILE.search(arguments))

    def _preview(
        self, result: Result, stored: Stored | None, chars: int, names: NameKeeper | None, kept_chars: int
    ) -> Replacement | None:
        if stored is None:
            return None
        title, parts = self.title(result), parts_of(result)
        # An edit will quote a file as it came. Text that must stay is stored too, and hides the output's kind.
        source = bool(files_read(result)) or parts.output != result.text
        names_line: str | Callable[[str], str] = ""
        if any(pdfs_in(parts.output)):  # It gets no names, since base64 is full of what looks like paths.
            names_line = self._how_to_read_pdf(stored)
        elif names:
            names_line = partial(names.line, Reading(parts.output, source=source).text, self.count(parts.output))
        place = stored if self.cites_files else replace(stored, path=None)
        shown = preview(parts.output, place, title=title, tool=self.tool, chars=chars, names=names_line, source=source)
        if not self.is_readable:
            shown = shown.replace(cite(stored.ref), NO_CITATION, 1)
        return Replacement(
            key="",
            of="text",
            shown=shown + serialisable(parts.kept_text(kept_chars)),
            refs=(stored.ref,),
            origin=masking.origin(result),
            title=title,
            file=stored.file,
            lines=stored.lines,
            is_preview=True,
            is_laid_out=not source,
            ending=self.ending(result),
        )

    def _how_to_read_pdf(self, stored: Stored) -> str:
        if not self.cites_files:
            return ""
        command = f"`stubble show {stored.ref} --pages 1-5` prints pages"
        if self.transcript:
            return f"[The stored file is base64. The text is in {self.transcript}, and {command}.]"
        return f"[The stored file is base64, but {command}.]"

    def _how_to_find(self) -> str:
        if self.tool:
            return search_line(self.tool)
        if self.transcript:
            return transcript_line(self.transcript)
        return ""

    def _free_bytes(self) -> int:
        return self.config.max_bytes - sum(stored.size for stored in self.written.values())

    def _put(self, output: Output) -> Stored | None:
        # An output that is larger than the whole cap evicts nothing: the store keeps its ends, if it has room.
        if self.written and self._free_bytes() < len(to_bytes(output.content)) <= self.config.max_bytes:
            return self.written.get(output.ref)
        stored = self.store.put(output, spare=self.written)
        self.written[stored.ref] = stored
        return stored

    def _put_pack(self, outputs: Sequence[Output]) -> dict[str, Stored]:
        room = self._free_bytes()
        fitting: dict[str, Output] = {}
        for output in outputs:
            size = len(to_bytes(output.content)) + _PACK_HEADING_BYTES
            if size <= room and fitting.setdefault(output.ref, output) is output:
                room -= size
        stored = {each.ref: each for each in self.store.put_pack(list(fitting.values()), spare=self.written)}
        self.written.update(stored)
        return stored
