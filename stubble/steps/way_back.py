"""Making sure that the model can get back what leaves its prompt."""

from offload import StorageError
from offload.tool_name import TOOL_NAME
from stubble.draft import Draft, Step

_ADD_THE_TOOL = (
    f"Add {TOOL_NAME}, from retrieval_tool() or the proxy's GET /stubble/tool, and answer its calls with an "
    "empty string."
)
_NO_TOOL = (
    f"This request has neither the {TOOL_NAME} tool nor a tool that opens files, so results stay inline for as long as "
    f'they fit. {_ADD_THE_TOOL} If one of the tools can open a local file, set retrieval = "path".'
)
_NO_FILES = (
    "This store has no local files, so the request must carry the retrieval tool. Until it does, results stay inline "
    f"for as long as they fit. {_ADD_THE_TOOL}"
)


def keep_transcript(draft: Draft) -> None:
    """It grows with each request, since a host that compacts its history gives no warning."""
    if not draft.replacer.transcript or draft.is_dry_run:
        return
    try:
        draft.originals.transcript.catch_up(draft.prompt.history.messages, draft.replacer.reads_back)
    except StorageError as error:
        draft.warn_once(f"The transcript could not be stored. {error}")


def if_readable(step: Step) -> Step:
    """For a step that only saves money, which is not worth a result that the model could not read back."""

    def guarded(draft: Draft) -> None:
        room = draft.prompt.room
        if draft.replacer.is_readable:
            step(draft)
        elif room.scale * draft.prompt.view.units > draft.prompt.config.offload_over or not room.fits():
            draft.warn_once(_NO_TOOL if draft.replacer.store.backend.folder else _NO_FILES)

    return guarded
