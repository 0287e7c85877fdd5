"""The ways of keeping a history that are compared. All run Inspect's own agent loop."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from inspect_ai.model import CompactionStrategy, CompactionSummary, CompactionTrim, Model
from inspect_ai.tool import ToolDef

from stubble import Config
from stubble.presets import PRESETS

from .stubble_arm import StubbleArm

WHOLE, DROP_OLDEST, SUMMARY = "whole", "drop-oldest", "summary"
ARMS = (WHOLE, DROP_OLDEST, SUMMARY, *(f"stubble-{preset}" for preset in PRESETS))


class Arm(Protocol):
    def loop_arguments(self, episode: str, tools: list[ToolDef]) -> dict[str, Any]:
        """The arguments of Inspect's `react` in which the arms differ."""


@dataclass(frozen=True)
class InspectArm:
    compaction: CompactionStrategy | None

    def loop_arguments(self, episode: str, tools: list[ToolDef]) -> dict[str, Any]:
        return {"tools": tools, "compaction": self.compaction}


def arm_named(name: str, new_model: Callable[[], Model], budget: int, store: Path) -> Arm:
    if name == WHOLE:
        return InspectArm(None)
    if name == DROP_OLDEST:
        # Each drop rewrites the cache, so a fair rival drops much and seldom.
        return InspectArm(CompactionTrim(threshold=budget, preserve=0.5))
    if name == SUMMARY:
        return InspectArm(CompactionSummary(threshold=budget))
    preset = name.removeprefix("stubble-")
    # Inspect prices a cache write by the TTL that it asked for, which is five minutes, so stubble may use no other.
    config = Config(preset=preset, budget=budget, ttl="5m", mode="on", holdout=0, directory=store, redis_url=None)
    return StubbleArm(new_model(), config)
