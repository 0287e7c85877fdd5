"""Tools and scripted models that put each host through the same runs, and what each run must show."""

from collections.abc import Callable
from itertools import pairwise

from tests.fakes import Call, FakeProvider, Reply, Request
from tests.integrations.sdk_scripts import log, ref_in

NEEDLE = "the vault code is 7319"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
BUDGET = 14_000
# Long enough for a provider to cache.
SYSTEM = "You are careful. " * 200


def read_file(path: str) -> str:
    """Read a file."""
    if path == "huge.log":
        return "\n".join(NEEDLE if line == 2000 else f"entry {line} is in order" for line in range(4000))
    return "\n".join(f"{path} says {line} once more" for line in range(2 if path == "tiny" else 75))


def write_file(path: str, content: str) -> str:
    """Write a file."""
    return f"Wrote {len(content)} characters to {path}."


def run_tool(name: str, arguments: dict) -> str:
    """For a loop that is written by hand."""
    return {"read_file": read_file, "write_file": write_file, "run_tests": log}[name](**arguments)


def calling(tool: str, text: str = "", **arguments: str) -> Reply:
    return Reply(text, thinking=f"Use {tool}.", calls=[Call(tool, arguments)])


def reads_back(request: Request) -> Reply | str:
    match request.results:
        case []:
            return calling("read_file", path="huge.log")
        case [preview]:
            return calling("read_output", ref=ref_in(preview), grep="vault")
    return "Done."


def check_read_back(api: FakeProvider) -> None:
    preview, page = api.requests[-1].results
    assert "read_output" in api.requests[0].tools
    assert len(preview) < 2000
    assert NEEDLE not in preview
    assert NEEDLE in page
    assert not api.rejections


def reading_files() -> list[Reply]:
    """Enough results, two at a time, to cross the bands."""
    calls = [[Call("read_file", {"path": f"{side}{step}.txt"}) for side in "ab"] for step in range(11)]
    return [Reply(thinking="Read on.", calls=pair) for pair in calls]


def check_masked(api: FakeProvider) -> None:
    last = api.requests[-1]
    assert len(last.results) == 22
    assert "masked, ref=" in last.results[0]
    assert last.results[-1] == read_file("b10.txt")
    _check_accepted_and_cached(api)


def talking() -> list[Reply]:
    """So much text that masking cannot make room."""
    return [calling("read_file", f"Remark {step} goes on. " * 300, path="tiny") for step in range(8)]


def check_trimmed(api: FakeProvider) -> None:
    last = str(api.requests[-1].body)
    assert "removed to make room" in last
    assert "Remark 0 " not in last
    assert "Go." in last
    _check_accepted_and_cached(api)


def writing_files() -> list[Reply]:
    """The last call is too large for any request, which is when arguments are masked."""
    sizes = enumerate([*[1] * 4, 40])
    return [calling("write_file", path=f"{step}.txt", content=read_file(f"{step}.txt") * size) for step, size in sizes]


def check_arguments_masked(api: FakeProvider) -> None:
    last = api.requests[-1]
    assert len(last.results) == 5
    assert "4.txt says 40 " not in str(last.body)
    _check_accepted_and_cached(api)


def _check_accepted_and_cached(api: FakeProvider) -> None:
    assert not api.rejections
    assert max(request.tokens for request in api.requests) <= BUDGET
    hits = [later.cache_read >= 0.9 * earlier.tokens for earlier, later in pairwise(api.requests[1:])]
    assert hits.count(True) > hits.count(False)


def check_observations_masked(api: FakeProvider, send: Callable[[list[tuple[str, str]]], object]) -> None:
    """`send` takes a history as pairs of a role and a text. Its outputs are user messages, as in mini-swe-agent."""
    history = [("user", "Go.")]
    for number in range(20):
        output = f"<returncode>0</returncode>\n<output>\n{read_file(f'{number}.txt')}</output>"
        history += [("assistant", f"```bash\ncat {number}.txt\n```"), ("user", f"{output}\nMind step {number}.")]
    send([*history, ("assistant", "I have read them."), ("user", "Go on.")])
    sent = str(api.requests[-1].body)
    assert "masked, ref=" in sent
    assert "\\n0.txt says 40 " not in sent
    assert all(f"Mind step {number}." in sent for number in range(20))
    assert api.requests[-1].tokens <= BUDGET
