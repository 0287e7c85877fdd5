"""All that one process holds of a conversation's content. After an erasure it is dropped whole, and made anew."""

import threading
from dataclasses import replace

from masking import Describe
from offload import Backend
from offload.backends.directory import conversation_key
from stubble.catalog.catalog import Catalog
from stubble.catalog.injector import Injector, with_catalog_tools_excluded
from stubble.config import Config
from stubble.ledger.ledger import SHADOW, Ledger
from stubble.ledger.tombstones import GuardedBackend, Tombstones
from stubble.pipeline.modes import Modes
from stubble.pipeline.pipeline import Pipeline, Request, scratch_store
from stubble.pipeline.recorder import TrafficRecorder
from stubble.prompt.measure import counter
from stubble.replacing.originals import Originals
from stubble.replacing.replacer import Replacer
from stubble.report import Prepared
from stubble.stores import backend_of, store_of

# Text is held as it was first read, as the last request had it, and in the index of its lines or as a data URL.
_COPIES_OF_TEXT = 4
# The objects around it, as tracemalloc shows them.
_BYTES_PER_PIPELINE, _BYTES_PER_MESSAGE, _BYTES_PER_REPLACEMENT = 20_000, 4000, 2000


class Loaded:
    """`live` is the pipeline whose decisions are really sent. Once there is a new tombstone, no part can write."""

    def __init__(
        self,
        conversation_id: str,
        config: Config,
        backend: Backend,
        *,
        parent: str | None,
        catalog: Catalog | None,
        describers: dict[str, Describe],
        in_shadow: bool,
        lock: threading.Lock,
    ) -> None:
        parent_backend = backend_of(config, parent) if parent else None
        self.tombstones = Tombstones(backend, parent_backend)
        store = store_of(config, conversation_id, GuardedBackend(backend, self.tombstones))
        parent_store, parent_key = None, ""
        if parent and parent_backend:
            parent_store = store_of(config, parent, GuardedBackend(parent_backend, self.tombstones))
            parent_key = conversation_key(parent)

        replacer = Replacer(with_catalog_tools_excluded(config, catalog), store, counter(config.tokenizer), describers)
        cache_key = f"stubble-{conversation_key(conversation_id)}"
        ledger, shadow_ledger = (Ledger(store, conversation_id, prefix, parent_key) for prefix in ("", SHADOW))
        self.live = Pipeline(ledger, Originals(store, ledger, parent_store), replacer, cache_key)
        shadow = Pipeline(shadow_ledger, Originals(scratch_store(store), shadow_ledger), replacer, cache_key)

        self.modes = Modes(self.live, shadow, awaiting=shadow if in_shadow else self.live)
        self.injector = Injector(self.live, catalog, lock, self.live.read_back)
        self.recorder = TrafficRecorder(self.live.originals)

    def register_stub(self, tool: str, describe: Describe) -> None:
        describers = {**self.live.replacer.describers, tool: describe}
        self.live.replacer = self.modes.shadow.replacer = replace(self.live.replacer, describers=describers)

    def fall_back(self, request: Request, refused: Prepared | None, mode: str) -> Prepared:
        if self.stays_erased():  # It was erased while this request was under way.
            request = replace(request, dry_run=True)
        if refused:
            self.live.withdraw(refused)
        request = self.injector.added_to(self.live.with_own_tool(request), may_edit=False, chooses=False)
        if mode != "on":
            return self.modes.pass_through(request, (), "off")
        return self.modes.fall_back(request, was_refused=refused is not None)

    def stays_erased(self) -> bool:
        """Whether it was erased, with no request since. What is left of an earlier call must not begin it again."""
        has_no_request = self.modes.awaiting.ledger.state.sent is None
        return bool(self.tombstones.seen) and has_no_request and not self.live.ledger.is_stored()

    def size_in_bytes(self) -> int:
        """Walking the objects would take too long, so this is an estimate."""
        pipelines = (self.live, self.modes.shadow)
        # A catalog keeps the caller's history too, from before its additions.
        histories = list(filter(None, [self.injector.history, *(each.originals.history for each in pipelines)]))
        heads = [last.head for each in pipelines if (last := each.last)]
        return (
            _COPIES_OF_TEXT * sum(each.size_in_bytes for each in histories)
            + _COPIES_OF_TEXT * sum(each.size_in_bytes for each in heads)
            + _BYTES_PER_MESSAGE * sum(len(each.messages) for each in histories)
            + _BYTES_PER_REPLACEMENT * sum(len(each.ledger.by_shown) for each in pipelines)
            + _BYTES_PER_PIPELINE * len(pipelines)
        )
