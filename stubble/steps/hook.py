"""Offloading a result that comes from a tool hook, outside any request."""

from dataclasses import replace

from masking import Result
from offload.tool_name import TOOL_NAME
from stubble.ledger.records import Event, State
from stubble.replacing.replacer import Replacer

# No model takes this many tokens for a unit, so a result that is small even then needs no look at the ledger.
_HIGHEST_SCALE = 4


def may_need_offloading(replacer: Replacer, result: Result) -> bool:
    is_large = replacer.count(result.text) * _HIGHEST_SCALE > replacer.config.offload_over
    return is_large and len(result.text) > replacer.config.preview_chars and not replacer.stays_inline(result)


def offload_from_hook(replacer: Replacer, state: State, result: Result, now: float) -> Event | None:
    """The event holds the preview. There is none if the result is under its threshold."""
    scale, threshold = state.calibration.scale, replacer.threshold(result)
    if (tokens := round(scale * replacer.count(result.text))) <= threshold:
        return None
    replacer = replacer.for_request(state.retrieval_tool)
    if not replacer.tool and not replacer.store.backend.folder:
        replacer = replace(replacer, tool=TOOL_NAME)
    [preview] = filter(None, replacer.previews([result], replacer.config.preview_chars))
    freed, previews = (
        tokens - round(scale * replacer.count(preview.shown)),
        (preview.model_copy(update={"key": "hook"}),),
    )
    return Event(at=now, kind="offload", reason=f"over {threshold:,} tokens", freed=freed, replacements=previews)
