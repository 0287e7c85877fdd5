"""What a model that has only file tools is told after its system prompt.

Its cache and its thinking depend on every word before them. So a conversation gets the notice with its first request
or never, and a further line only once the host has replaced the history anyway.
"""

from pathlib import Path

from stubble.notes import CONTEXT_NOTICE, FILES_NOTICE, transcript_line
from stubble.prompt.prompt import Prompt

# An id that is derived from the messages changes until the first call of a tool, or for this many turns. Before that,
# another user's chat may well be the same, word for word.
TURNS_TO_SETTLE = 4


def notice_for(prompt: Prompt, transcript: Path | None) -> str:
    sent = prompt.state.sent
    if prompt.envelope.from_framework or prompt.envelope.server_history or prompt.ledger.is_shadow:
        return ""
    if not sent:
        return FILES_NOTICE if transcript and _is_wanted(prompt) and _is_opening(prompt) else ""
    if not transcript or not sent.first_reply or sent.first_reply == prompt.history.first_reply:
        return sent.notice
    line = transcript_line(transcript)
    if line in sent.notice or not _may_add_a_line(prompt):
        return sent.notice
    return f"{sent.notice}\n{line}".strip()


def _is_wanted(prompt: Prompt) -> bool:
    """A program that calls stubble itself writes its own system prompt."""
    if not prompt.envelope.relayed or not prompt.config.notice:
        return False
    blocks = [*prompt.envelope.system, *prompt.history.messages[0].parsed.neutral.blocks]
    return not any(CONTEXT_NOTICE in block.text for block in blocks)


def _is_opening(prompt: Prompt) -> bool:
    history = prompt.history
    if not prompt.envelope.id_is_derived or history.exchanges > TURNS_TO_SETTLE:
        return history.exchanges == 0
    return all(message.exchange == history.exchanges for message in history.messages if message.calls)


def _may_add_a_line(prompt: Prompt) -> bool:
    if not prompt.config.notice or prompt.history.is_fed_back:  # The cut was stubble's own, and its note has the line.
        return False
    # Thinking stays valid behind the provider's own summary, unless the system prompt changes.
    return not (prompt.rules.bound and any(message.compacts for message in prompt.messages))
