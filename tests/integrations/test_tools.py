import asyncio
import inspect
import json
import subprocess
import threading
from contextvars import ContextVar
from pathlib import Path
from typing import get_type_hints

import pytest

from stubble import Conversation
from stubble.integrations.tools import offloaded
from tests.cli.command import run_example
from tests.fakes import Call, Reply
from tests.loop import Loop, lines_of, refs_in

LOG = lines_of(30_000)
ROWS = {"rows": [{"id": number, "name": "é"} for number in range(5000)]}


@pytest.fixture
def conversation(config):
    return Conversation("tools", config)


@pytest.mark.parametrize(
    ("output", "text"),
    [("ok", "ok"), (b"caf\xc3\xa9 \xff", "café \\xff"), ({"a": [1, None]}, '{"a": [1, null]}'), (None, "null")],
)
def test_a_small_output_comes_back_as_text(conversation, output, text):
    assert offloaded(conversation)(lambda: output)() == text


@pytest.mark.parametrize(
    ("output", "text"),
    [(LOG, LOG), (LOG.encode(), LOG), (ROWS, json.dumps(ROWS, ensure_ascii=False))],
    ids=["string", "bytes", "JSON"],
)
def test_a_large_output_is_stored(conversation, output, text):
    assert conversation.original(refs_in(offloaded(conversation)(lambda: output)())[0]) == text


def test_a_commands_status_reaches_its_preview_and_its_stub(config):
    loop = Loop(config.replace(budget=30_000))

    @offloaded(loop.conversation, name="Bash")
    def run(command, output):
        return subprocess.CompletedProcess(command, 3, f"Exit code 0\n{output}", "no such target\n")

    header = r"[Bash: 'make', exit=3, {} lines, stderr: 'no such target'"
    assert run("make", LOG).startswith(header.format(LOG.count("\n") + 4))
    for number in range(40):
        loop.use("Bash", {"command": "make"}, run("make", f"build {number} goes on, one step at a time\n" * 100))
    assert loop.seen[0].startswith(header.format(103) + " | masked")


def test_the_parameters_are_kept_and_the_return_type_is_text(conversation):
    def search(pattern: "str", /, root: "Path" = Path(), *, limit: int = 5) -> dict:
        """Search the files."""

    decorated = offloaded(conversation)(search)
    assert (decorated.__name__, decorated.__doc__) == ("search", "Search the files.")
    assert inspect.signature(decorated) == inspect.signature(search, eval_str=True).replace(return_annotation=str)
    assert get_type_hints(decorated) == get_type_hints(search) | {"return": str}
    assert search.__annotations__["return"] is dict


def test_a_header_quotes_only_what_the_model_gave(conversation):
    class Shop:
        @offloaded(conversation)
        def orders(self: "Shop", context, **filters):
            return LOG

        @offloaded(conversation)
        def read(self, path):
            return LOG

    assert Shop().orders(object(), output="csv").startswith("""[orders: '{"output": "csv"}',""")
    assert Shop().read(Path("a.txt")).startswith("[read: 'a.txt',")


def test_a_tools_own_error_passes_through(conversation):
    with pytest.raises(ZeroDivisionError):
        offloaded(conversation)(lambda: 1 / 0)()


def test_async_calls_store_off_the_loop_each_in_its_own_conversation(config):
    current, threads = ContextVar("conversation"), []

    @offloaded(current.get)
    async def fetch(label):
        await asyncio.sleep(0)
        return lines_of(30_000, label)

    async def agent(label):
        current.set(Conversation(label, config))
        current.get().register_stub("fetch", lambda result: threads.append(threading.current_thread()) or label)
        return current.get().original(refs_in(await fetch(label))[0])

    async def both():
        return await asyncio.gather(agent("a"), agent("b"))

    assert inspect.iscoroutinefunction(fetch)
    assert asyncio.run(both()) == [lines_of(30_000, "a"), lines_of(30_000, "b")]
    assert threads
    assert threading.current_thread() not in threads


def test_the_example(anthropic_api, config):
    def model(request):
        match request.results:
            case []:
                return Reply(calls=[Call("python_manual", {"module": "decimal"})])
            case [preview]:
                return Reply(calls=[Call("read_output", {"ref": refs_in(preview)[0], "grep": r"quantize\(self"})])
        return "It rounds."

    anthropic_api.script = model
    environment = {"ANTHROPIC_BASE_URL": anthropic_api.base_url, "ANTHROPIC_API_KEY": "dummy"}
    done = run_example("decorated_tool.py", env=environment | {"STUBBLE_DIRECTORY": str(config.directory)})
    assert done.stdout == "It rounds.\n", done.stderr
    preview, page = anthropic_api.requests[-1].results
    assert preview.startswith("""[python_manual: '{"module": "decimal"}', exit=0,""")
    assert "quantize(self, " in page
