"""Answering the retrieval tool: a page of one output or of several, or a search of them all."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from offload import Output, PageSize, Query, Store, StubbleError
from offload.documents import Document, Section
from offload.pdf import pdfs_in
from offload.recall import Recall
from offload.references import cite
from offload.retrieval import full_answer
from offload.text import counted
from stubble.config import Config
from stubble.prompt.edited import edited_warning
from stubble.prompt.measure import counter
from stubble.prompt.room import Room
from stubble.replacing.documents import Known, known_outputs
from stubble.replacing.originals import Originals

# A page of an output must leave room for the rest of a small budget.
_PAGES_PER_BUDGET = 8
_SMALLEST_PAGE_TOKENS = 100
# Where no request has shown the room, the host is likely a coding client, and those refuse 25,000 tokens from a tool.
_FILE_TOKENS_IN_UNKNOWN_ROOM = 20_000
_FILE_PAGES_PER_BUDGET = 4


class Page(NamedTuple):
    """`media` are data URLs, of images or of some pages of a PDF."""

    text: str
    media: tuple[str, ...] = ()


class _Held(NamedTuple):
    store: Store
    file: str
    origin: str
    whole: bool


class Reader:
    def __init__(self, originals: Originals, config: Config) -> None:
        self._originals, self._config, self._count = originals, config, counter(config.tokenizer)
        self._recall = Recall()
        self._by_file: dict[tuple[Store, str], dict[str, _Held]] = {}

    def read(self, query: Query, room: Room | None = None, *, takes_documents: bool = False) -> Page:
        """`room` is that of the last request, if this process prepared it. `takes_documents` allows PDFs as media."""
        refs, known = query.refs, known_outputs(self._originals.ledger)
        size = self._page_size()
        # A note stands for all that came before it, so a search of its reference must not stop at what its cut took.
        names_a_cut = any(known[ref].is_cut for ref in refs if ref in known)
        is_open_grep = bool(query.grep) and not query.lines and not query.query
        if not refs or query.search or (names_a_cut and is_open_grep):
            return Page(self._search(query, known, size, () if names_a_cut else refs))
        if not query.grep and not query.query and all(self._is_wanted_whole(ref, query, known) for ref in refs):
            size = replace(size, tokens=max(size.tokens, self._tokens_for_a_file(room)))
        if len(refs) == 1:
            return self._page(refs[0], query, known, size, takes_documents)
        return self._pages(refs, query, known, size)

    def _is_wanted_whole(self, ref: str, query: Query, known: Mapping[str, Known]) -> bool:
        """A file is, and so are the pages of a PDF that a call names."""
        if ref in known and known[ref].is_file:
            return True
        return bool(query.pages) and any(pdfs_in(self._originals.get(ref).text))

    def _page(
        self, ref: str, query: Query, known: Mapping[str, Known], size: PageSize, takes_documents: bool = False
    ) -> Page:
        output, facts = self._originals.get(ref), known.get(ref)
        document = facts.document if facts else Document(ref, ())
        asked = query.model_copy(update={"ref": ref, "source": query.source or document.source})
        text, documents = full_answer(output, asked, size, document.title, takes_documents=takes_documents)
        if query.grep and "\n" not in text and len(known) > 1:  # It found nothing, which a model may take for "never".
            text += "\n[Only this output was searched. Leave out ref to search them all.]"
        if facts and facts.edited:
            text += f"\n{edited_warning(facts.edited)}"
        if query == Query(ref=query.ref):  # It asks for the output from its start.
            return Page(text, output.images + documents)
        return Page(text, documents)

    def _pages(self, refs: list[str], query: Query, known: Mapping[str, Known], size: PageSize) -> Page:
        """The outputs share one page. Each leaves to the later ones what it does not need of its share."""
        pages, tokens = list[Page](), float(size.tokens)
        for done, ref in enumerate(refs):
            share = replace(size, tokens=max(_SMALLEST_PAGE_TOKENS, int(tokens / (len(refs) - done))))
            try:
                pages.append(self._page(ref, query, known, share))
            except StubbleError as error:
                pages.append(Page(f"[{cite(ref)}: {error}]"))
            tokens -= size.count(pages[-1].text)
        return Page("\n".join(page.text for page in pages), tuple(url for page in pages for url in page.media))

    def _search(self, query: Query, known: Mapping[str, Known], size: PageSize, only: Collection[str]) -> str:
        """With no references in `only`, it covers everything."""
        held = self._held()
        wanted = list(only) or [*(ref for ref in held if ref not in known), *known]
        missing = {ref for ref in wanted if ref not in held}
        if only:  # This says why, if one cannot be read.
            others = {ref: self._originals.get(ref) for ref in missing}
        else:
            others = self._originals.outside_the_store(missing) if missing else {}

        def load(refs: Collection[str]) -> Iterator[tuple[str, Output]]:
            yield from ((ref, others[ref]) for ref in refs if ref in others)
            stored = {ref for ref in refs if ref in held}
            for store, file in dict.fromkeys(held[ref][:2] for ref in refs if ref in held):
                for ref, output in store.outputs_in(file).items():
                    if ref in stored and held[ref].file == file:
                        yield ref, output

        documents = []
        for ref in wanted:
            if place := held.get(ref) or others.get(ref):
                documents.append(known[ref].document if ref in known else Document(ref, [Section(place.origin)]))
        if only:  # The index of everything would be thrown away, as if the rest had been evicted.
            documents = [each._replace(source=each.source or query.source) for each in documents]
            return Recall().answer(query, documents, load, size, ", ".join(map(cite, only)))
        partial = sum(not held[ref].whole for ref in wanted if ref in held)
        scope = _scope(len(documents), len(wanted) - len(documents), partial)
        page = self._recall.answer(query, documents, load, size, scope)
        if page.startswith("[No match"):
            page += "\n[Text that is still in the prompt, or that the host itself removed, was not searched.]"
        return page

    def _held(self) -> dict[str, _Held]:
        """Where each stored output is."""
        originals = self._originals
        stores = [originals.store]
        if originals.parent and not originals.ledger.state.sent:  # A fork gets its own copies with its first request.
            stores.insert(0, originals.parent)
        files = [(store, file) for store in stores for file in store.file_names()]
        # A file never changes, so each is read only once.
        self._by_file = {place: self._by_file.get(place) or _held_in(*place) for place in files}
        return {ref: held for in_file in self._by_file.values() for ref, held in in_file.items()}

    def _page_size(self) -> PageSize:
        config, scale = self._config, self._originals.ledger.state.calibration.scale
        tokens = config.offload_over // 2
        if config.budget:
            tokens = min(tokens, config.budget // _PAGES_PER_BUDGET)
        return PageSize(max(_SMALLEST_PAGE_TOKENS, tokens), lambda text: scale * self._count(text))

    def _tokens_for_a_file(self, room: Room | None) -> int:
        """The model needs all of a file that it asks for whole, and each further page would cost it a call."""
        if room:
            return int(room.for_page_of_file())
        if self._config.budget:
            return min(_FILE_TOKENS_IN_UNKNOWN_ROOM, self._config.budget // _FILE_PAGES_PER_BUDGET)
        return _FILE_TOKENS_IN_UNKNOWN_ROOM


def _held_in(store: Store, file: str) -> dict[str, _Held]:
    outputs = store.outputs_in(file).items()
    return {ref: _Held(store, file, output.origin or "an earlier call", output.whole) for ref, output in outputs}


def _scope(searched: int, evicted: int, partial: int) -> str:
    lost = f"{evicted or 'none'} lost to eviction"
    if partial:
        lost += f", {partial} too large to be kept whole"
    return f"the {counted(searched, 'stored output')} of this conversation ({lost})"
