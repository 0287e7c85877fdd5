"""Finding the conversation that a request belongs to, among those that its caller may reach."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from offload import StorageError
from offload.text import quote
from stubble.conversation import Conversation
from stubble.formats import FormatName, format_named
from stubble.formats.anthropic_options import BETA_HEADER
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json
from stubble.integrations.intercept.identity import identify, opening_of
from stubble.integrations.intercept.interceptor import NAME_HEADER, InterceptedTrip
from stubble.integrations.intercept.links import Links
from stubble.integrations.pool import Pool
from stubble.integrations.proxy.admission import Refused
from stubble.integrations.proxy.callers import Caller, caller_of
from stubble.integrations.proxy.compaction import CompactsAt, ModelInUse
from stubble.integrations.proxy.owners import Owner, is_claude_login, owner_of
from stubble.integrations.proxy.projects import project_in
from stubble.integrations.proxy.routes import Purpose, Route
from stubble.models import model_facts
from stubble.models.ids import canonical


@dataclass(frozen=True)
class KnownClient:
    """What is known of the client, if all requests come from one that stubble has started or was installed for.

    `project` is the root folder that it works in. Without that, each request tells its own. `compacts_at` is its rule
    for its own compaction, and `network` holds the variables for proxies and certificates that its settings have.
    """

    project: str = ""
    compacts_at: CompactsAt | None = None
    network: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Placed:
    """A request in its conversation. `opening` stands for its owner and its first message, and outlasts a new id."""

    trip: InterceptedTrip
    caller: Caller
    purpose: Purpose
    project: str
    opening: str
    has_notice: bool


class Conversations:
    def __init__(self, pool: Pool, client: KnownClient, *, single_user: bool, shared_ids: bool) -> None:
        self._pool, self._client, self._single_user = pool, client, single_user
        self._keeps_callers_apart = not single_user and not shared_ids
        self._links = Links(pool.config, pool.clock)

    def place(self, route: Route, headers: Mapping[str, str], query: Mapping[str, str], body: Json) -> Placed | None:
        """Returns None for a side request that does not hold the conversation's history."""
        caller, envelope, purpose = caller_of(headers, body), format_named(route.format).envelope(body), route.purpose
        if caller.is_aside:
            if not _has_reply(envelope, route.format):
                return None
            purpose = "compaction" if caller.may_compact else "aside"
        owner, project = self._owner(headers, query, body), self._project(headers, body)
        compacts_at = self._where_client_compacts(envelope, headers)
        open_conversation = partial(self._pool.conversation, compacts_at=compacts_at, project=project)
        if caller.conversation is None:
            derived = identify(body, route.format, self._links, uuid.uuid4().hex, owner.prefix)
            conversation, links = open_conversation(owner.confined(derived)), self._links
        else:
            parent = caller.parent and owner.confined(owner.prefix + caller.parent)
            conversation = open_conversation(owner.id_for(caller.conversation, self._exists), parent=parent)
            links = None

        opening, had_notice = owner.prefix + opening_of(envelope, route.format), False
        # In the other modes a conversation has no state, so a named one would be taken for another that opened alike.
        if caller.conversation is None or conversation.config.mode == "on":
            had_notice = self._links.had_notice(opening)
        envelope = replace(
            envelope,
            relayed=True,
            had_notice=had_notice,
            project=project,
            single_user=self._single_user,
            may_read=owner.owns,
        )
        trip = InterceptedTrip(self._pool, conversation, body, route.format, links, envelope)
        return Placed(trip, caller, purpose, project, opening, had_notice)

    def remember_notice(self, placed: Placed, *, has_notice: bool) -> None:
        """The next request may have another id: a derived one changes at first, and a client may fork a session."""
        assert placed.trip.envelope
        if has_notice != placed.has_notice and not _has_reply(placed.trip.envelope, placed.trip.format):
            self._links.set_notice(placed.opening, was_given=has_notice)
            placed.has_notice = has_notice

    def erase(self, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        """`DELETE /stubble/conversation`. Raises `Refused` unless one of the caller's own conversations is now gone."""
        name = headers.get(NAME_HEADER)
        if not name:
            raise Refused(400, f"Name the conversation in a {NAME_HEADER} header.")
        if self._keeps_callers_apart and is_claude_login(headers):
            raise Refused(403, "A Claude login's token does not show whose it is. Use `stubble clean` to erase.")
        conversation_id = self._owner(headers, query, {}).id_for(name, self._exists)
        conversations = self._pool.in_memory(conversation_id) or [Conversation(conversation_id, self._pool.config)]
        try:
            erased = [conversation.erase() for conversation in conversations]
        except StorageError as error:
            raise Refused(503, f"The conversation may not be wholly erased. Try again. {error}") from None
        self._pool.forget_erased()  # Its sub-agents may be in memory too.
        if not any(erased):
            raise Refused(404, f"There is no conversation {quote(name, 200)} for the key that this request has.")

    def _owner(self, headers: Mapping[str, str], query: Mapping[str, str], body: Json) -> Owner:
        if self._keeps_callers_apart:
            return owner_of(headers, query, body)
        return Owner(owns_all=True)

    def _project(self, headers: Mapping[str, str], body: Json) -> str:
        if self._single_user and not self._client.project:
            return project_in(headers, body)
        return self._client.project

    def _exists(self, conversation_id: str) -> bool:
        """The memory is asked too, so that an id does not change while the store is out of reach."""
        return bool(self._pool.in_memory(conversation_id)) or self._links.is_stored(conversation_id)

    def _where_client_compacts(self, envelope: Envelope, headers: Mapping[str, str]) -> int | None:
        if self._client.compacts_at is None or self._pool.config.compacts_at:  # The user's own setting wins.
            return None
        facts = model_facts(envelope.model, self._pool.config.models)
        betas = headers.get(BETA_HEADER, "")
        return self._client.compacts_at(ModelInUse(canonical(envelope.model), facts, envelope.max_output, betas))


def _has_reply(envelope: Envelope, format: FormatName) -> bool:
    return any(format_named(format).read(message).role == "assistant" for message in envelope.messages)
