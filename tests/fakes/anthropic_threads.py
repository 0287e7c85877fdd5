"""Server-side threads: the API holds the history, and a request brings only what is new."""

from tests.fakes.exchange import Json, Rejected, Request

FROZEN_FIELDS = ("thinking", "context_management", "cache_control")


class Threads:
    def __init__(self) -> None:
        self._held: dict[str, tuple[Json, set[str]]] = {}
        self._continued: set[str] = set()

    def whole_body(self, request: Request) -> Json:
        body = request.body
        if (previous := _previous_id(body)) is None:
            return body
        if previous not in self._held:
            raise Rejected(f"thread: no thread ends at {previous}", 404, code="thread_not_found")
        if previous in self._continued:
            raise Rejected(f"thread: {previous} was already continued", code="thread_already_continued")
        held, betas = self._held[previous]
        for name in ("system", "tools"):
            if name in body:
                raise Rejected(f"{name}: can only be set when a thread is created")
        for name in FROZEN_FIELDS:
            if body.get(name) != held.get(name):
                raise Rejected(f"{name}: cannot change on a thread")
        if request.betas != betas:
            raise Rejected("anthropic-beta: cannot change on a thread")
        fixed = {name: held[name] for name in ("system", "tools") if name in held}
        return body | fixed | {"messages": held["messages"] + body["messages"]}

    def hold(self, request: Request, body: Json, response: Json) -> None:
        if not body.get("thread"):
            return
        if previous := _previous_id(body):
            self._continued.add(previous)
        messages = [*body["messages"], {"role": "assistant", "content": response["content"]}]
        self._held[response["id"]] = (body | {"messages": messages}, request.betas)


def _previous_id(body: Json) -> str | None:
    return (body.get("thread") or {}).get("previous_message_id")
