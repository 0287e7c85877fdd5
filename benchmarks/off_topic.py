"""How often a catalog adds a section to a message on another subject, and how often it adds the one that is needed.

    python benchmarks/off_topic.py FOLDER TRANSCRIPTS...

FOLDER holds tools and queries, as for tool_retrieval.py. Each tool's description becomes a section of a guide, and
should go in with that tool's queries. What people wrote in each of the TRANSCRIPTS, a file or a folder, is taken to be
on other subjects. So are the queries for tools that a smaller guide leaves out, though many come close.

Half of the queries and messages are measured. Choose the matcher's constants on the others, with --tuning. The exit
status is 1 if the whole guide adds text to 15% of any transcripts' messages.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tool_retrieval import read_folder

from stubble import Catalog, Config, Conversation
from stubble.formats import format_named
from stubble.replay import read_transcripts

TARGET = 0.15
SMALLER_GUIDES = (50, 20, 5)


def messages_in(path: Path) -> list[str]:
    """What a client adds to the user's turn opens with a bracket, and is left out."""
    texts: list[str] = []
    for transcript in read_transcripts([path], print):
        read = format_named(transcript.format).read
        messages = (read(message) for call in transcript.calls for message in call.added)
        blocks = (block for message in messages if message.role == "user" for block in message.blocks)
        texts += [block.text for block in blocks if block.kind == "text"]
    return [text for text in dict.fromkeys(texts) if not text.lstrip().startswith(("<", "["))]


def outcomes(
    tools: Sequence[dict[str, Any]], queries: Sequence[tuple[str, str]], off_topic: dict[str, list[str]]
) -> Iterator[tuple[str, bool]]:
    """A column and a yes or no for each message, with a guide of these tools."""
    with tempfile.TemporaryDirectory() as directory:
        guide = Path(directory, "guide.md")
        guide.write_text("\n".join(f"## {tool['name']}\n{tool['description']}\n" for tool in tools), encoding="utf-8")
        conversation = Conversation("run", Config(directory=Path(directory)), catalog=Catalog(documents=guide))

        def added_to(text: str) -> list[str]:
            request = {"model": "claude-opus-5-6", "max_tokens": 1000, "messages": [{"role": "user", "content": text}]}
            return [entry.name for entry in conversation.dry_run(request).report.injected]

        names = {tool["name"] for tool in tools}
        for query, name in queries:
            if name in names:
                yield "recall", f"guide.md > {name}" in added_to(query)
            else:
                yield "other tools' queries", bool(added_to(query))
        for column, texts in off_topic.items():
            yield from ((column, bool(added_to(text))) for text in texts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("transcripts", type=Path, nargs="+")
    parser.add_argument("--tuning", action="store_true", help="Measure the half on which the constants are chosen.")
    options = parser.parse_args()
    half = slice(0 if options.tuning else 1, None, 2)
    tools, queries = read_folder(options.folder)
    names = {tool["name"] for tool in tools[half]}
    queries = [(query, name) for query, name in queries if name in names]
    off_topic = {path.name: messages_in(path)[half] for path in options.transcripts}
    print(f"{len(queries)} queries;", ", ".join(f"{len(texts)} of {name}" for name, texts in off_topic.items()))

    def measure(guides: Sequence[Sequence[dict[str, Any]]]) -> dict[str, float]:
        columns: dict[str, list[bool]] = {"recall": []}
        for guide in guides:
            for column, outcome in outcomes(guide, queries, off_topic):
                columns.setdefault(column, []).append(outcome)
        shares = {column: fmean(each) for column, each in columns.items()}
        print(f"{len(guides[0]):3} sections:", ", ".join(f"{column} {share:.1%}" for column, share in shares.items()))
        return shares

    whole = measure([tools])
    for size in SMALLER_GUIDES:
        count = max(1, round(len(names) / size))
        measure([tools[half][start::count] for start in range(count)])
    return int(any(whole[name] >= TARGET for name in off_topic))


if __name__ == "__main__":
    sys.exit(main())
