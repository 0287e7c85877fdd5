"""The savings of the conversations in a store."""

import math
from collections.abc import Iterable, Sequence

from stubble.config import Config
from stubble.ledger.stored import StoredConversation
from stubble.savings.estimate import savings_by_call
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
