"""What an edit does to the thinking after it, and what may therefore be edited."""

from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from stubble.config import Config
from stubble.formats.neutral import ThinkingControl
from stubble.ledger.feedback import is_rejected
from stubble.ledger.records import State
from stubble.models import ModelFacts
from stubble.prompt.messages import PromptMessage


class Rules(NamedTuple):
    """How invalid thinking is got rid of: stubble strips it, or asks the provider to drop it, or need do neither.

    `bound` says that an edit makes the thinking after it invalid. `preserves` forbids such an edit, and
    `preserves_unless_forced` allows it only for a request that cannot fit without it.
    """

    bound: bool
    strips: bool
    asks_to_drop: bool
    preserves: bool
    preserves_unless_forced: bool


def rules(config: Config, facts: ModelFacts, control: ThinkingControl, state: State) -> Rules:
    """`control` is what the request says about thinking."""
    # An alias is taken for Claude once a refusal has shown that, or if an earlier edit was made on that assumption.
    is_claude = facts.family == "claude" or state.binds_thinking
    bound = facts.binds_thinking or state.binds_thinking
    # What was stripped must never come back, unless the provider now sees to invalid thinking by itself.
    goes_on_stripping = state.stripping and (is_claude or control != "automatic")
    if not is_claude:
        control = "automatic"
    elif control == "automatic" or is_rejected(state, "block_binding"):
        control = "unavailable"
    # Setting the parameter would switch thinking on for a model that does not think unasked.
    can_ask = control == "on" or (control == "unset" and facts.always_thinks)
    is_dropped_unasked = control in ("automatic", "caller-drops")
    has_to_strip = bound and not is_dropped_unasked and (config.thinking == "strip" or not can_ask)
    strips = goes_on_stripping or has_to_strip
    return Rules(
        bound=bound,
        strips=strips,
        asks_to_drop=bound and can_ask and not strips,
        preserves=bound and config.thinking == "preserve",
        preserves_unless_forced=bound and control == "caller-refuses",
    )


def first_editable(messages: Sequence[PromptMessage], rules: Rules, *, forced: bool) -> int:
    if rules.preserves or (rules.preserves_unless_forced and not forced):
        return next((index + 1 for index in reversed(range(len(messages))) if messages[index].thinking), 0)
    if rules.strips and not forced and _answers_a_reply_that_thought(messages):
        return len(messages)
    return 0


def invalidated(
    before: Sequence[PromptMessage], after: Sequence[PromptMessage], changed: int, rules: Rules
) -> tuple[str, ...]:
    """The thinking that is lost by an edit whose first changed message is `changed`."""
    if not rules.bound or changed >= len(after):
        return ()
    intact: Sequence[str] = ()
    if changed < len(before) and before[changed].original is after[changed].original:
        intact = _blocks_ahead_of_change(before[changed], after[changed])
    lost = tuple(key for message in after[changed:] for key in message.thinking if key not in intact)
    if lost and rules.strips and _is_irregular(after):
        return tuple(key for message in after for key in message.thinking)
    return lost


def _blocks_ahead_of_change(before: PromptMessage, after: PromptMessage) -> Sequence[str]:
    """Thinking is bound only to what precedes it, so in the first changed message these blocks stay valid."""
    for index, (old, new) in enumerate(zip(before.parsed.block_digests, after.parsed.block_digests, strict=False)):
        if old != new:
            return after.parsed.block_digests[:index]
    return ()


def _answers_a_reply_that_thought(messages: Sequence[PromptMessage]) -> bool:
    """The reply whose calls are being answered should keep its thinking, so stripping waits for a better moment."""
    up_to_reply = dropwhile(lambda message: message.role != "assistant", reversed(messages))
    reply = list(takewhile(lambda message: message.role == "assistant", up_to_reply))
    return any(message.thinking for message in reply) and any(message.parsed.neutral.has("call") for message in reply)


def _is_irregular(messages: Sequence[PromptMessage]) -> bool:
    """With a system message, or two messages of one role in a row, a strip must take all thinking."""
    return any(b.role in ("system", a.role) for a, b in pairwise(messages))
