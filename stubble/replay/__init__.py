"""Replaying recorded conversations against a simulated provider. `docs/tuning.md` gives the method and its limits."""

from stubble.replay.outcome import Comparison, Step, Totals
from stubble.replay.readers import read_transcripts
from stubble.replay.script import Script, write_script
from stubble.replay.simulation import Middleware, Sent, Stubble, WholeHistory, compare, simulate
from stubble.replay.transcript import Call, ReplayError, Transcript

__all__ = [
    "Call",
    "Comparison",
    "Middleware",
    "ReplayError",
    "Script",
    "Sent",
    "Step",
    "Stubble",
    "Totals",
    "Transcript",
    "WholeHistory",
    "compare",
    "read_transcripts",
    "simulate",
    "write_script",
]
