import asyncio
import base64
import dataclasses
import inspect
import json
import sqlite3
import subprocess
import threading
from collections import namedtuple
from contextlib import closing
from contextvars import ContextVar
from pathlib import Path
from typing import get_type_hints

import pytest

from stubble import Conversation
from stubble.integrations.tools import offloaded
from tests.cli.command import run_example
from tests.fakes import Call, Reply
from tests.loop import FORMATS, PNG, Loop, image_part, lines_of, refs_in, text_part
from tests.media import pdf_of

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


@dataclasses.dataclass
class Order:
    id: int
    status: str
    secret: str = dataclasses.field(default="hidden", repr=False)


@pytest.mark.parametrize("fetch", [lambda cursor: cursor, sqlite3.Cursor.fetchall], ids=["cursor", "rows"])
def test_database_rows_keep_their_values_even_under_one_name(conversation, fetch):
    with closing(sqlite3.connect(":memory:")) as database:
        if fetch is sqlite3.Cursor.fetchall:
            database.row_factory = sqlite3.Row
        shown = offloaded(conversation)(lambda: fetch(database.execute("select 1 as id, 'paid' as status, 7 as id")))()
    assert json.loads(shown) == [{"id": 1, "status": "paid", "id_2": 7}]


@pytest.mark.parametrize("make", [Order, namedtuple("Order", "id status")])
def test_other_records_keep_their_fields(conversation, make):
    shown = offloaded(conversation)(lambda: {"rows": [make(1, "paid")]})()
    assert json.loads(shown) == {"rows": [{"id": 1, "status": "paid"}]}


@pytest.mark.parametrize("format", FORMATS)
def test_an_image_stays_an_image_while_the_text_beside_it_is_offloaded(conversation, format):
    image = image_part(format)
    text, kept = offloaded(conversation)(lambda: [text_part(format, LOG), image])()
    assert kept == image
    assert text == text_part(format, text["text"])
    assert conversation.original(refs_in(text)[0]) == LOG


def test_the_images_of_frameworks_come_back_as_they_were(conversation):
    from agents import ToolOutputImage
    from google.genai.types import Part
    from pydantic_ai import BinaryContent, ToolReturn

    binary, url = BinaryContent(PNG, media_type="image/png"), "data:image/png;base64," + base64.b64encode(PNG).decode()
    part = Part.from_bytes(data=PNG, mime_type="image/png")
    for image in (PNG, binary, ToolReturn("Done.", content=[binary]), ToolOutputImage(image_url=url), part):
        assert offloaded(conversation)(lambda shot: shot)(image) is image


def test_an_mcp_server_sends_the_image_of_a_decorated_tool(conversation):
    from mcp.server.mcpserver import Image, MCPServer

    server = MCPServer("browser")

    @server.tool()
    @offloaded(conversation)
    def screenshot() -> list:
        return [LOG, Image(data=PNG, format="png")]

    text, image = asyncio.run(server.call_tool("screenshot", {})).content
    assert conversation.original(refs_in(text.text)[0]) == LOG
    assert base64.b64decode(image.data) == PNG


@pytest.mark.parametrize(
    "row", [{"type": "file", "name": "a.png"}, {"image": "nginx"}, {"type": "image", "id": 3, "url": "u"}, (1, PNG)]
)
def test_a_record_about_an_image_is_text(conversation, row):
    assert isinstance(offloaded(conversation)(lambda: [row])(), str)


def test_the_bytes_of_a_pdf_are_read_by_page(conversation):
    download = offloaded(conversation)(lambda pages: pdf_of(pages))
    assert "Clause 2 of the lease" in download(2)
    assert "Clause 70 of the lease" in conversation.retrieve(refs_in(download(90))[0], pages="70")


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
