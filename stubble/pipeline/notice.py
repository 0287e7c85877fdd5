"""What a model that has only file tools is told after its system prompt.

Its cache and its thinking depend on every word before them. So a conversation gets the notice with its first request
or never, and a further line only once the host has replaced the history anyway.
"""

from pathlib import Path

from stubble.ledger.records import Sent
from stubble.notes import CONTEXT_NOTICE, FILES_NOTICE, transcript_line
from stubble.prompt.prompt import Prompt
from stubble.prompt.tools import lists_tools


def notice_for(prompt: Prompt, transcript: Path | None) -> str:
    sent, envelope = prompt.state.sent, prompt.envelope
    if envelope.from_framework or envelope.server_history or prompt.ledger.is_shadow:
        return ""
    notice = notice_so_far(prompt)
    if not transcript or not prompt.config.notice or not lists_tools(envelope, prompt.history):
        return notice
    if not notice and _may_begin_notice(prompt) and _needs_notice(prompt):
        return FILES_NOTICE
    if sent and _has_replaced_history(prompt, sent) and not _would_cost_thinking(prompt, sent):
        opening = notice.partition(transcript_line(""))[0].strip()  # A fork's line named its parent's transcript.
        return f"{opening}\n{transcript_line(transcript)}".strip()
    return notice


def notice_so_far(prompt: Prompt) -> str:
    if prompt.state.sent:
        return prompt.state.sent.notice
    if prompt.envelope.had_notice and prompt.history.exchanges:
        return FILES_NOTICE
    return ""


def _needs_notice(prompt: Prompt) -> bool:
    if not prompt.envelope.relayed:  # A program that calls stubble itself writes its own system prompt.
        return False
    opening = (block for message in prompt.history.messages[:1] for block in message.parsed.neutral.blocks)
    return not any(CONTEXT_NOTICE in block.text for block in (*prompt.envelope.system, *opening))


def _may_begin_notice(prompt: Prompt) -> bool:
    if prompt.state.thinking_refused:  # It may have had the notice under a ledger that is lost. If not, this is free.
        return True
    return not prompt.state.sent and not any(message.parsed.role == "assistant" for message in prompt.history.messages)


def _has_replaced_history(prompt: Prompt, sent: Sent) -> bool:
    history = prompt.history
    if sent.first_reply in ("", history.first_reply) or not history.messages or history.is_fed_back:
        return False
    return history.messages[-1].parsed.digest != sent.opening  # Otherwise it was only rewound to its start.


def _would_cost_thinking(prompt: Prompt, sent: Sent) -> bool:
    """A host that has replaced its first message has made its thinking invalid, except behind a provider's summary."""
    if not prompt.rules.bound or not prompt.view.has_thinking:
        return False
    if prompt.envelope.thinking in ("caller-drops", "automatic"):
        return False
    return prompt.history.opening == sent.opening or any(message.compacts for message in prompt.messages)
