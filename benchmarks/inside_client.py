"""The rows of `bill.py` that run inside a coding client, which caches for an hour and compacts by itself."""

import tempfile
from dataclasses import replace
from pathlib import Path

from cliffcompaction import config as cliff
from cliffcompaction.dialects import detect
from cliffcompaction.engine import Engine

from stubble import Config, Conversation
from stubble.config import PRESETS
from stubble.formats.plain import Json
from stubble.replay import Script, Sent, Step, WholeHistory, simulate

# Claude Code's usual size, and the one that it has with a window of 200,000.
COMPACTS_AT, EARLY = 365_000, 167_000
ALONE = f"client alone, compacts at {COMPACTS_AT:,}"
_ALONE_EARLY = f"client alone, compacts at {EARLY:,}"
# It counts a token for every four characters, so by Claude's count its default threshold is near the client's own.
_CLIFF = {
    "client, cliffcompaction": cliff.Config(),
    "client, cliffcompaction at half": cliff.Config(threshold_tokens=cliff.Config().threshold_tokens // 2),
}
_WITH_STUBBLE = {f"client, stubble, {preset}": preset for preset in ("default", "careful")}
CLIENT_POLICIES = [ALONE, _ALONE_EARLY, *_CLIFF, *_WITH_STUBBLE]

_PATHS = {"anthropic": "/v1/messages", "openai-chat": "/chat/completions", "openai-responses": "/responses"}


def run_inside_client(script: Script, policy: str) -> list[Step]:
    script = replace(script, compacts_at=EARLY if policy == _ALONE_EARLY else COMPACTS_AT)
    if policy in _CLIFF:
        return simulate(script, Cliff(script, _CLIFF[policy]))
    if policy not in _WITH_STUBBLE:
        return simulate(script, Client())
    with tempfile.TemporaryDirectory() as folder:
        preset = PRESETS[_WITH_STUBBLE[policy]]
        # A transcript does not record the client's tools, so stubble has to be told that one of them opens files.
        config = Config.model_construct(directory=Path(folder), retrieval="path", compacts_at=COMPACTS_AT, **preset)
        return simulate(script, StubbleRun(script, config))


class Client(WholeHistory):
    def __init__(self) -> None:
        super().__init__("1h", marks_system=True)


class StubbleRun(Client):
    """stubble as `stubble run` has it: with no budget and no tool, so that stubs cite files."""

    def __init__(self, script: Script, config: Config) -> None:
        super().__init__()
        self._format, self._now = script.transcript.format, 0.0
        self._conversation = Conversation("replay", config, clock=lambda: self._now)

    def prepare(self, request: Json, now: float) -> Sent:
        self._now = now
        if self._format == "anthropic":  # The other formats have no markers of the client's.
            request = super().prepare(request, now).request
        prepared = self._conversation.prepare(request, self._format)
        return Sent(prepared.request, len(prepared.report.offloaded), len(prepared.report.masked))

    def observe(self, response: Json) -> None:
        self._conversation.observe(response)


class Cliff(Client):
    """cliffcompaction's own engine. As its proxy does, it passes on a format that it does not know."""

    def __init__(self, script: Script, config: cliff.Config) -> None:
        super().__init__()
        self._engine = Engine(config)
        self._dialect = detect(_PATHS.get(script.transcript.format, ""))

    def prepare(self, request: Json, now: float) -> Sent:
        if self._dialect:
            request = self._engine.prepare(request, self._dialect).outgoing_body()
        return super().prepare(request, now)
