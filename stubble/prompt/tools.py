"""What a request's tools say of whether the model can open a stored file."""

from itertools import takewhile

from masking.kinds import opens_files
from stubble.config import Config
from stubble.formats.neutral import Envelope
from stubble.notes import CALL_TOOL
from stubble.prompt.history import History


def lacks_file_tool(envelope: Envelope, history: History, config: Config) -> bool:
    """A request that lists no tools is judged by those that it has called."""
    tools = envelope.tools or {result.value.tool for results in history.by_call_id.values() for result in results}
    if not tools or CALL_TOOL in tools:  # They may be named elsewhere, or wait in a catalog.
        return False
    if "" in history.by_call_id:  # The agent writes its commands as text.
        return False
    if any(opens_files(tool, config.tool_kinds) for tool in tools):
        return False
    return not _lists_tools_in_a_message(history)


def lists_tools(envelope: Envelope, history: History) -> bool:
    return bool(envelope.tools) or _lists_tools_in_a_message(history)


def _lists_tools_in_a_message(history: History) -> bool:
    """Codex does, in one of its opening messages."""
    opening = takewhile(lambda message: message.parsed.role == "system", history.messages)
    return any(history.meter.format.tools_loaded_by(message.parsed.snapshot) for message in opening)
