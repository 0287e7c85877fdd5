"""`DELETE /stubble/conversation`: a caller erases one of its own conversations."""

from starlette.requests import Request
from starlette.responses import Response

from offload import StorageError
from offload.text import quote
from stubble.integrations.intercept.interceptor import NAME_HEADER
from stubble.integrations.pool import Pool
from stubble.integrations.proxy.admission import Refused
from stubble.integrations.proxy.callers import has_an_owner, owner_of, whole_id


def erase_conversation(request: Request, pool: Pool, *, shared_ids: bool) -> Response:
    name = request.headers.get(NAME_HEADER)
    if not name:
        raise Refused(400, f"Name the conversation in a {NAME_HEADER} header.")
    owner = "" if shared_ids else owner_of(request.headers, request.query_params, {})
    conversation_id = whole_id(name, owner, pool.config)
    if not shared_ids and not owner and has_an_owner(conversation_id):
        raise Refused(403, "Send the API key that this conversation's requests had.")
    # Each of the objects for it drops what it holds in memory.
    conversations = pool.in_memory(conversation_id) or [pool.conversation(conversation_id)]
    try:
        erased = [conversation.erase() for conversation in conversations]
    except StorageError as error:
        raise Refused(503, f"The conversation may not be wholly erased. Try again. {error}") from None
    if not any(erased):
        raise Refused(404, f"This caller has no conversation {quote(name, 200)}.")
    return Response(status_code=204)
