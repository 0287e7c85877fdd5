"""A research agent whose tools give search results, a web page, a PDF and SQL rows.

Run with ANTHROPIC_API_KEY set: python examples/research_agent.py QUESTION...
docs/tuning.md shows how to record, replay and tune it. Its sources are made up, so put your own behind the four tools.
"""

import base64
import inspect
import random
import sqlite3
import sys
import uuid
from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from typing import Any

import anthropic

from stubble import Config, Conversation
from stubble.integrations.tools import offloaded

WORDS = "the plant made more cells this year while demand in the region fell and prices held for a quarter"
current: ContextVar[Conversation] = ContextVar("conversation")


def prose(seed: str, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS.split(), k=words))


def one_page_pdf(words: str) -> bytes:
    drawing = f"BT /F 12 Tf 50 780 Td ({words}) Tj ET"
    font = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Resources<<{font}>>/Contents 4 0 R>>",
        f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{table}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()


@offloaded(current.get)
def web_search(query: str) -> list[dict[str, str]]:
    """Search the web."""
    return [
        {"title": f"Report {n} on {query}", "url": f"https://example.com/{n}", "content": prose(f"{query}{n}", 700)}
        for n in range(10)
    ]


@offloaded(current.get)
def fetch_page(url: str) -> str:
    """Fetch a web page."""
    sections = "\n".join(f"<h2>Part {n}</h2>\n<p>{prose(f'{url}{n}', 200)}</p>" for n in range(40))
    return f"<!doctype html>\n<html><head><title>Battery plants</title></head>\n<body>{sections}</body></html>"


@offloaded(current.get)
def run_sql(sql: str) -> list[dict[str, Any]] | str:
    """Query the SQLite table plants(name, cells)."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        database.execute("create table plants (name, cells)")
        database.executemany("insert into plants values (?, ?)", [(f"plant-{n}", n * 37 % 991) for n in range(900)])
        # The model writes the query, so it may only read.
        reads = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
        database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in reads else sqlite3.SQLITE_DENY)
        try:
            return [dict(row) for row in database.execute(sql)]
        except sqlite3.Error as error:
            return f"Error: {error}"


def get_audit(plant: str) -> list[dict[str, Any]]:
    """Get a plant's audit, as a PDF."""
    data = base64.b64encode(one_page_pdf(f"Audit: {prose(plant, 12)}")).decode()
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return [{"type": "document", "source": source}]


TOOLS: dict[str, Callable[..., Any]] = {tool.__name__: tool for tool in (web_search, fetch_page, run_sql, get_audit)}


def definition(tool: Callable[..., Any]) -> dict[str, Any]:
    properties = {name: {"type": "string"} for name in inspect.signature(tool).parameters}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": tool.__name__, "description": tool.__doc__, "input_schema": schema}


def answer(tool: str, arguments: dict[str, Any]) -> Any:
    if tool in TOOLS:
        return TOOLS[tool](**arguments)
    return current.get().read_output_content(arguments)


def research(client: anthropic.Anthropic, question: str) -> str:
    conversation = Conversation(f"research-{uuid.uuid4()}", Config(retrieval="tool"))
    current.set(conversation)
    tools = [*map(definition, TOOLS.values()), conversation.retrieval_tool()]
    history: list[Any] = [{"role": "user", "content": question}]
    while True:
        request = {"model": "claude-opus-5-6", "max_tokens": 4096, "tools": tools, "messages": history}
        reply = client.messages.create(**conversation.prepare(request).request)
        conversation.observe(reply)
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": answer(call.name, call.input)}
            for call in reply.content
            if call.type == "tool_use"
        ]
        if not results:
            return "".join(block.text for block in reply.content if block.type == "text")
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    with anthropic.Anthropic() as client:
        for question in sys.argv[1:]:
            print(research(client, question))
