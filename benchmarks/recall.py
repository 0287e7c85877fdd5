"""Whether one search finds what left the prompt, and how long it takes.

python benchmarks/recall.py quotes FOLDER
python benchmarks/recall.py prose FILE...
python benchmarks/recall.py speed
"""

import json
import random
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import typer

from offload import MemoryBackend
from offload.store import DEFAULT_MAX_BYTES
from stubble import Config, Conversation
from stubble.cli.replay_display import say
from stubble.formats.plain import Json
from stubble.replay import Script, Stubble, read_transcripts, wire, write_script
from stubble.replay.meter import TokenCounter
from stubble.replay.simulation import without_warnings

app = typer.Typer(add_completion=False)

_FIRST_CHARS = 4000
_OUTPUTS = 99
_RUNS = 5


@app.command()
def quotes(folder: Path, budget: int = 80_000) -> None:
    """Whenever a recorded agent's next call quotes something that is hidden, search for it once."""
    config, tally = Config(budget=budget), Counter[str]()
    with without_warnings():
        for transcript in read_transcripts([folder], say):
            tally += _searches_in(write_script(transcript, config, say), config)
    searched = max(1, tally["searched"])
    print(f"{tally['found']} of {tally['searched']} hidden quotes ({tally['found'] / searched:.1%}) were on the first")
    print(f"page, which had {tally['characters'] / searched:,.0f} characters on average. The target is 95%.")


def _searches_in(script: Script, config: Config) -> Counter[str]:
    transcript, tally = script.transcript, Counter[str]()
    stubble, counter = Stubble(transcript, config), TokenCounter(transcript.format)
    history: list[Json] = []
    for call, needs in zip(transcript.calls, script.needs, strict=True):
        history = [*([] if call.restarts else history), *call.added]
        prompt = counter.segments(stubble.prepare(wire.request(transcript, call.model, history), call.at).request)
        for quote in (need.quote for need in needs if not any(need.quote in each.text for each in reversed(prompt))):
            page = stubble.conversation.retrieve(search=quote)
            hits = page.partition("\n")[2]  # The first line may repeat the query.
            tally.update(searched=1, found=int(quote in hits), characters=len(page))
        ratio = script.facts[call.model].tokens_per_o200k
        sizes = {"prompt": sum(each.units for each in prompt), "output": counter.units(call.reply)}
        stubble.observe(wire.response(transcript.format, call.reply, **{k: round(ratio * n) for k, n in sizes.items()}))
        history += call.reply
    return tally


@app.command()
def prose(files: list[Path]) -> None:
    """Ask questions about chats whose sessions came as tool results.

    A file has `sessions`, each with a `date` and `lines`, and `questions`, each with a `question` and its `evidence` as
    pairs of a session's index and a line's.
    """
    found, asked = Counter[str](), 0
    for file in files:
        chat = json.loads(file.read_text(encoding="utf-8"))
        sessions = [[session["date"], *session["lines"]] for session in chat["sessions"]]
        conversation = Conversation("chat", Config(retrieval="tool", offload_over=500), backend=MemoryBackend())
        for number, lines in enumerate(sessions, 1):
            conversation.on_tool_result("get_chat", {"session": number}, "\n".join(lines))
        if len(conversation.log()) < len(sessions):
            raise typer.BadParameter(f"A session of {file} is too short to be offloaded.")
        for each in chat["questions"]:
            evidence = [chat["sessions"][session]["lines"][line] for session, line in each["evidence"]]
            pages = {
                "stubble": conversation.retrieve(search=each["question"]),
                "FTS5, with stems": _plain_fts5(sessions, each["question"], "porter unicode61"),
                "FTS5": _plain_fts5(sessions, each["question"], "unicode61"),
            }
            found.update({name: sum(line in page[:_FIRST_CHARS] for line in evidence) for name, page in pages.items()})
            asked += len(evidence)
    for name, lines_found in found.items():
        print(
            f"{name}: {lines_found / asked:.1%} of {asked} lines of evidence in the first {_FIRST_CHARS:,} characters"
        )


def _plain_fts5(sessions: Sequence[Sequence[str]], question: str, tokenizer: str) -> str:
    """The best lines by BM25, with nothing said of where they came from."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE VIRTUAL TABLE lines USING fts5 (text, tokenize = '{tokenizer}')")
        database.executemany("INSERT INTO lines VALUES (?)", ([line] for lines in sessions for line in lines))
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        return "\n".join(row[0] for row in database.execute("SELECT text FROM lines(?) ORDER BY rank", [words]))


@app.command()
def speed() -> None:
    """Fill a store to its cap, and time a repeated search beside read_output's grep and the system's."""
    chance = random.Random(0)
    # As in real text, a few words are very common and most are rare.
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 9))) for _ in range(30_000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    with tempfile.TemporaryDirectory() as folder:
        conversation = Conversation("speed", Config(directory=Path(folder), retrieval="tool"))
        for number in range(_OUTPUTS):
            drawn = chance.choices(words, weights, k=DEFAULT_MAX_BYTES // _OUTPUTS // 5)
            text = "\n".join(" ".join(drawn[start : start + 10]) for start in range(0, len(drawn), 10))
            conversation.on_tool_result("Bash", {"command": f"job {number}"}, text[: DEFAULT_MAX_BYTES // _OUTPUTS])
        queries = {
            "a rare word": words[-1],
            "a whole line": text.split("\n")[7],
            "the five commonest words": " ".join(words[:5]),
            "a word that is nowhere": "nowhere_at_all",
        }
        first = _seconds(partial(conversation.retrieve, search=words[-2]), runs=1)
        grep = _seconds(partial(conversation.retrieve, grep="nowhere_at_all"))
        system = _seconds(partial(subprocess.run, ["grep", "-r", "--include=*.txt", "nowhere_at_all", folder]))
        print(f"The first search, which makes the index: {first / grep:.1f} times read_output's grep ({first:.1f} s)")
        for name, query in queries.items():
            taken = _seconds(partial(conversation.retrieve, search=query))
            print(f"{name}: {taken / grep:.2f} times read_output's grep (target 3), {taken / system:.2f} the system's")


def _seconds(work: Callable[[], object], runs: int = _RUNS) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if __name__ == "__main__":
    app()
