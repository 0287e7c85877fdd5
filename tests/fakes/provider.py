"""What every fake does: follow a script, record its traffic and fail on demand."""

import itertools
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from tests.fakes.cache import PromptCache
from tests.fakes.exchange import Json, Rejected, Reply, Request
from tests.fakes.prompt import Meter

Script = Iterable[Reply | str] | Callable[[Request], Reply | str]


@dataclass
class Clock:
    now: float = 1_800_000_000.0

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds


class FakeProvider(ABC):
    format: ClassVar[str]
    model: ClassVar[str]  # A current model, for tests that need any one.
    route: ClassVar[str]  # A pattern for the path; named groups become fields of the body.
    base_path: ClassVar[str] = ""
    base_url: str  # Set while served.

    def __init__(
        self,
        script: Script = (),
        *,
        clock: Callable[[], float] | None = None,
        window: int | None = None,
        characters_per_token: float = 3.0,
        accept_foreign_signatures: bool = False,
    ) -> None:
        self.script = script
        self.clock = clock or Clock()
        self.window = window
        self.characters_per_token = characters_per_token
        self.accept_foreign_signatures = accept_foreign_signatures
        self.requests: list[Request] = []
        self.rejections: list[Rejected] = []
        self.failures: list[Rejected] = []
        self.cache = PromptCache(lambda: self.clock())
        self.meter = Meter(lambda: self.characters_per_token)
        self._planned_failures: deque[Rejected] = deque()
        self._serials = itertools.count(1)
        self._lock = threading.RLock()

    @property
    def script(self) -> Callable[[Request], Reply | str]:
        return self._script

    @script.setter
    def script(self, script: Script) -> None:
        if callable(script):
            self._script = script
        else:
            replies = iter(script)
            self._script = lambda _: next(replies, "Done.")

    def fail_next(self, status: int, times: int = 1, message: str = "Try again.") -> None:
        """Plan errors. They are recorded in `failures`, since they say nothing about the request."""
        self._planned_failures.extend(Rejected(message, status) for _ in range(times))

    def send(self, arguments: Mapping[str, Any]) -> Json:
        """Answer the keyword arguments of an SDK's create call. A streaming call gets the whole response too."""
        body = as_sent({name: value for name, value in arguments.items() if name not in ("timeout", "extra_query")})
        headers = {"anthropic-beta": ",".join(body.pop("betas"))} if "betas" in body else {}
        # As in the SDK, a header given by name replaces the one built from `betas`.
        headers |= {name.lower(): value for name, value in (body.pop("extra_headers", None) or {}).items()}
        body |= body.pop("extra_body", None) or {}
        return as_sent(self.receive(Request(body, headers)))

    def receive(self, request: Request) -> Json:
        with self._lock:
            record = self.failures if self._planned_failures else self.rejections
            try:
                if self._planned_failures:
                    raise self._planned_failures.popleft()
                request.response = self.respond(request)
            except Rejected as rejection:
                rejection.request, rejection.body = request, self.error_body(rejection)
                record.append(rejection)
                raise
            self.requests.append(request)
            return request.response

    def next_reply(self, request: Request) -> Reply:
        reply = self.script(request)
        if isinstance(reply, str):
            return Reply(reply)
        calls = [replace(call, id=self.new_id("call")) if call.id is None else call for call in reply.calls]
        return replace(reply, calls=calls)

    def new_id(self, prefix: str) -> str:
        return f"{prefix}_{next(self._serials):06}"

    @abstractmethod
    def respond(self, request: Request) -> Json: ...

    @abstractmethod
    def error_body(self, rejection: Rejected) -> Json: ...

    @abstractmethod
    def turn(self, response: Json, results: Sequence[str] = ()) -> list[Json]:
        """What a loop adds to its history: the reply, then `results`, one for each of its calls."""

    def events(self, request: Request, response: Json) -> Iterator[Json | str]:
        """The response as the data of server-sent events."""
        raise NotImplementedError


def as_sent(value: Any) -> Any:
    """A plain copy. It shares its strings with the original, so recording thousands of requests stays cheap."""
    if value is None or isinstance(value, str | int | float | bytes):
        return value
    if isinstance(value, dict | Mapping):
        return {
            key: item if type(item) is str else as_sent(item)
            for key, item in value.items()
            if type(item).__name__ not in ("Omit", "NotGiven")
        }
    if hasattr(value, "model_dump"):
        excluded = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=excluded)
    return [as_sent(item) for item in value]
