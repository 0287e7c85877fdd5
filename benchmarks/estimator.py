"""How far stubble's estimate of a prompt is from the size that the provider recorded.

    python benchmarks/estimator.py FOLDER

Each size is predicted before its usage is observed, on the unedited history. A transcript's first recorded size is not
scored, because it is what sizes the stand-in for the system prompt and tools.
"""

import statistics
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from offload import MemoryBackend, StubbleError
from stubble import Config, Conversation
from stubble.cli.replay_display import progress_bar, say
from stubble.formats.plain import Json
from stubble.replay import Transcript, read_transcripts, wire, write_script
from stubble.replay.simulation import without_warnings

TARGETS = {"median": 0.01, "95th percentile": 0.04}
_OUT_OF_REACH = 10**9


def errors(recorded: Transcript) -> Iterator[float]:
    """As shares of the recorded size."""
    # A replay fits filler to every recorded size, which would give the answers away. It may see only the first.
    first = next((call for call in recorded.calls if call.recorded_prompt), None)
    blind = [call if call is first else replace(call, recorded_prompt=0) for call in recorded.calls]
    script = write_script(replace(recorded, calls=blind), Config.model_construct(), say)
    pairs = zip(script.transcript.calls, recorded.calls, strict=True)
    calls = [replace(call, recorded_prompt=original.recorded_prompt) for call, original in pairs]
    transcript = replace(script.transcript, calls=calls)
    roomy = {model: {"window": _OUT_OF_REACH, "max_input": _OUT_OF_REACH} for model in script.facts}
    never_edits = Config.model_construct(
        budget=_OUT_OF_REACH, offload_over=_OUT_OF_REACH, parallel_budget=_OUT_OF_REACH, models=roomy, retrieval="tool"
    )
    conversation = Conversation("estimator", never_edits, backend=MemoryBackend())
    tools = [*transcript.head.get("tools", ()), conversation.retrieval_tool(transcript.format)]
    transcript = replace(transcript, head={**transcript.head, "tools": tools})
    history: list[Json] = []
    observed = False
    for call in transcript.calls:
        history = [*([] if call.restarts else history), *call.added]
        report = conversation.prepare(wire.request(transcript, call.model, history), format=transcript.format).report
        if call.recorded_prompt:
            if observed:
                yield abs(report.tokens / call.recorded_prompt - 1)
            usage = {"prompt": call.recorded_prompt, "output": call.recorded_output}
            conversation.observe(wire.response(transcript.format, call.reply, **usage))
            observed = True
        history += call.reply


def main(folder: Path) -> None:
    with progress_bar() as progress, without_warnings():
        transcripts = read_transcripts([folder], say, lambda files: progress.track(files, description="Estimating"))
        sizes = [error for transcript in transcripts for error in errors(transcript)]
    if len(sizes) < 2:
        sys.exit("These transcripts record too few prompt sizes to score.")
    measured = {"median": statistics.median(sizes), "95th percentile": statistics.quantiles(sizes, n=20)[-1]}
    columns = (Column(heading, justify="right") for heading in ("Error", "Target", "Met"))
    table = Table(f"{len(sizes):,} prompts", *columns, box=box.SIMPLE)
    for name, target in TARGETS.items():
        table.add_row(name, f"{measured[name]:.2%}", f"{target:.0%}", "yes" if measured[name] <= target else "no")
    Console().print(table)


if __name__ == "__main__":
    try:
        typer.run(main)
    except StubbleError as error:
        sys.exit(str(error))
