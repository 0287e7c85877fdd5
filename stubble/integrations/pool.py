"""The conversations that one integration serves."""

import logging
import sys
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass

from masking import Describe
from stubble.catalog.catalog import Catalog
from stubble.config import Config
from stubble.config.live import LiveConfig
from stubble.conversation import Conversation, forget_if_erased
from stubble.formats.plain import Json
from stubble.report import Report
from stubble.stores import backend_of
from stubble.summarizers import Summarizer
from stubble.threads import fork_safe_lock

logger = logging.getLogger("stubble")

OnReport = Callable[[str, Report], object]


@dataclass(eq=False)
class PoolArguments:
    """What a pool, and an integration that has one, is made from.

    `stubs` maps a tool's name or pattern to its fields, as `Conversation.register_stub` does. `on_report` is called
    with a conversation's id and the report of each request that was prepared for it. Every conversation draws on
    the `catalog`. `size` is the most conversations that stay in memory, where `max_memory_bytes` has room for them.
    """

    config: Config | None = None
    _: KW_ONLY
    on_report: OnReport | None = None
    summarizer: Summarizer | None = None
    stubs: Mapping[str, Describe] | None = None
    catalog: Catalog | None = None
    clock: Callable[[], float] = time.time
    size: int = 256

    def __post_init__(self) -> None:
        """A subclass does its own setting up here."""


class Pool(PoolArguments):
    """Keeps the conversations used last. All that must last is in the store, so dropping one is harmless."""

    config: Config
    stubs: Mapping[str, Describe]

    def __post_init__(self) -> None:
        self.config = self.config or Config()
        self.stubs = dict(self.stubs or {})
        self._kept = OrderedDict[tuple[str, str | None, int | None, str], Conversation]()  # The latest is last.
        self._lock = fork_safe_lock()

    def conversation(
        self, conversation_id: str, *, parent: str | None = None, compacts_at: int | None = None, project: str = ""
    ) -> Conversation:
        """`parent` is the id of the conversation that started this one, if this one is a sub-agent's.

        `compacts_at` takes the place of that setting, for a host in which it goes by the model. `project` is
        the folder that the conversation works in, if that is known. A new one is stored with the others there.
        """
        key = (conversation_id, parent, compacts_at, project)
        # Opening one looks at the disk, so it is done outside the lock.
        conversation = self._kept.get(key) or self._open(*key)
        with self._lock:
            conversation = self._kept.setdefault(key, conversation)
            self._kept.move_to_end(key)
        self._drop_oldest()
        return conversation

    def in_memory(self, conversation_id: str) -> list[Conversation]:
        """There is an object for each `parent` and `compacts_at` that this id was asked for with."""
        with self._lock:
            return [each for each in self._kept.values() if each.id == conversation_id]

    def forget_erased(self) -> None:
        """Have each conversation that was erased, by any process, drop its content and its search index now."""
        with self._lock:
            conversations = list(self._kept.values())
        for conversation in conversations:
            forget_if_erased(conversation)

    def report(self, conversation_id: str, report: Report) -> None:
        """An integration calls this after each `prepare`. A callback that raises must not cost the agent its call."""
        self._drop_oldest()  # That conversation has grown.
        if self.on_report is not None:
            try:
                self.on_report(conversation_id, report)
            except Exception:
                logger.warning("on_report raised an error. The request is sent all the same.", exc_info=True)

    def _drop_oldest(self) -> None:
        with self._lock:
            while len(self._kept) > max(self.size, 0):
                self._kept.popitem(last=False)
            held = sum(map(sys.getsizeof, self._kept.values()))
            # The latest stays however large it is, or each of its requests would be read from the start.
            while held > self.config.max_memory_bytes and len(self._kept) > 1:
                held -= sys.getsizeof(self._kept.popitem(last=False)[1])

    def _config_of(self, project: str) -> Config:
        return self.config

    def _open(self, conversation_id: str, parent: str | None, compacts_at: int | None, project: str) -> Conversation:
        config = self._config_of(project)
        if compacts_at is not None:
            config = config.model_copy(update={"compacts_at": compacts_at})
        conversation = Conversation(
            conversation_id,
            config,
            clock=self.clock,
            summarizer=self.summarizer,
            backend=backend_of(config, conversation_id, project),
            parent=parent,
            catalog=self.catalog,
        )
        for tool, describe in self.stubs.items():
            conversation.register_stub(tool, describe)
        return conversation


class ReloadingPool(Pool):
    """A proxy's pool. When the settings change, each conversation is opened again with the new ones.

    With `by_project`, a conversation also takes the settings of the project that it works in.
    """

    def __init__(self, settings: LiveConfig, *, on_report: OnReport | None = None, by_project: bool = False) -> None:
        super().__init__(settings.current(), on_report=on_report)
        self._settings, self._by_project = settings, by_project
        self._in_use: dict[str, Config] = {}

    def conversation(
        self, conversation_id: str, *, parent: str | None = None, compacts_at: int | None = None, project: str = ""
    ) -> Conversation:
        config = self.config = self._settings.current()
        if project and self._by_project:
            config = self._settings.of_project(project)
        if self._in_use.setdefault(project, config) is not config:
            self._in_use[project] = config
            with self._lock:
                self._kept.clear()
        if config.compacts_at:  # The user's own setting wins over the client's rule.
            compacts_at = None
        return super().conversation(conversation_id, parent=parent, compacts_at=compacts_at, project=project)

    def _config_of(self, project: str) -> Config:
        return self._in_use[project]


def own_tools(catalog: Catalog | None) -> list[Json]:
    """The tools that a catalog adds. A host objects to a call to a tool that it does not know, so it is given them."""
    if not catalog:
        return []
    return catalog.own_tools()
