"""What a preview or a stub says of a result, and how it tells the model to read the rest."""

import logging
from dataclasses import dataclass, field

import masking
from masking import Describe, Kind, Result
from offload import Output, StorageError, Store, Stored, preview
from offload.query import is_retrieval_tool
from stubble.config import Config
from stubble.formats.plain import dumps
from stubble.state.records import Replacement

logger = logging.getLogger("stubble")


@dataclass
class Wording:
    """`tool` is the name under which the model has the retrieval tool. Without one, it reads the files."""

    config: Config
    store: Store
    describers: dict[str, Describe] = field(default_factory=dict)
    tool: str | None = None

    def kind(self, result: Result) -> Kind:
        return masking.classify(result.tool, result.arguments, self.config.tool_kinds)

    def threshold(self, result: Result) -> int:
        """The tokens past which a result is offloaded. A file may get more, since the next edit will quote it."""
        return max(self.config.offload_over, self.config.offload_reads_over if self.kind(result) == "read" else 0)

    def title(self, result: Result) -> str:
        own = [describe for pattern, describe in self.describers.items() if masking.matches(result.tool, [pattern])]
        if own:
            try:
                return masking.title(result, self.kind(result), own[-1])
            except Exception:
                logger.warning("The stub registered for %r failed, so the default is used.", result.tool, exc_info=True)
        return masking.title(result, self.kind(result))

    def citation(self, stored: Stored) -> str:
        if self.tool or not stored.path:
            return f"ref={stored.ref}"
        lines = f"lines {stored.lines[0]}-{stored.lines[1]} of " if stored.lines else ""
        return f"ref={stored.ref}, {lines}{stored.path}"

    def offloaded(self, key: str, result: Result, chars: int) -> Replacement:
        """Store a result, and give its preview."""
        self.check_readable()
        title, origin = self.title(result), masking.origin(result)
        stored = self.store.put(Output(result.text, origin))
        shown = preview(result.text, stored, title=title, tool=self.tool, chars=chars)
        return Replacement(
            key=key,
            of="text",
            shown=shown,
            refs=(stored.ref,),
            origin=origin,
            title=title,
            file=stored.file,
            is_preview=True,
        )

    def check_readable(self) -> None:
        if not self.tool and not self.store.backend.folder:
            raise StorageError("This store has no local files, so the request must carry the retrieval tool.")

    def stays_inline(self, result: Result) -> bool:
        return masking.matches(result.tool, self.config.exclude_tools) or self.reads_back(result)

    def reads_back(self, result: Result) -> bool:
        """Whether the call fetched something that was already taken out, by the tool or from its file."""
        folder = self.store.backend.folder
        return is_retrieval_tool(result.tool) or bool(folder and folder.name in dumps(result.arguments))
