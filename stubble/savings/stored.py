"""The savings of the conversations in a store."""

import math
from collections.abc import Iterable, Sequence

from offload.backends import Shelf
from stubble.config import Config
from stubble.ledger.ledger import calls_from
from stubble.ledger.stored import StoredConversation
from stubble.savings.estimate import SavingsSoFar, savings_by_call
from stubble.savings.holdout import PricedCall
from stubble.savings.totals import Savings


def priced_calls(
    conversations: Iterable[StoredConversation], config: Config, since: float = -math.inf
) -> list[PricedCall]:
    """Oldest first. Calls from before `since` are priced and then left out, since they decide what was cached."""
    priced = []
    for conversation in conversations:
        calls = conversation.calls()
        for call, savings in zip(calls, savings_by_call(calls, config.models), strict=True):
            if call.at >= since:
                priced.append(PricedCall(conversation.key, call, savings))
    return sorted(priced, key=lambda call: call.record.at)


def total_of(calls: Sequence[PricedCall]) -> Savings:
    return sum((call.savings for call in calls), Savings())


class RunningTotal:
    """Follows a conversation while it goes on, and reads each of its calls only once."""

    def __init__(self, config: Config) -> None:
        self._models = config.models
        self._start(epoch="")

    def _start(self, epoch: str) -> None:
        self._epoch, self._calls_read = epoch, 0
        self.savings, self.prompt_tokens = SavingsSoFar(self._models), 0

    def catch_up(self, shelf: Shelf, epoch: str) -> None:
        if epoch != self._epoch:  # The store was removed, and has been made again.
            self._start(epoch)
        calls = calls_from(shelf, self._calls_read)
        self._calls_read += len(calls)
        for call in filter(None, calls):
            self.savings.add(call)
            if not call.is_host_compaction:
                self.prompt_tokens = call.input_tokens
