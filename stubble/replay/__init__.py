"""Replaying recorded conversations against a simulated provider. `docs/tuning.md` gives the method and its limits."""

from stubble.replay.baseline import compare
from stubble.replay.outcome import Baseline, Comparison, Step, Totals
from stubble.replay.readers import read_transcripts
from stubble.replay.readers.recordings import read_recordings
from stubble.replay.script import Script, write_script
from stubble.replay.simulation import Middleware, Sent, Stubble, WholeHistory, simulate
from stubble.replay.transcript import CacheUse, Call, ReplayError, Transcript

__all__ = [
    "Baseline",
    "CacheUse",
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
    "read_recordings",
    "read_transcripts",
    "simulate",
    "write_script",
]
