"""What a released version stored must open in every later one.

`stores/` holds a store of each format version, with the request that it last prepared and what it sent. They are never
changed. For a new version, run `python -m tests.stubble.test_stored_format`.
"""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from offload.store import FORMAT_VERSION
from stubble import Config, Conversation
from tests.fakes import Call
from tests.loop import Loop, lines_of

STORES = Path(__file__).parent / "stores"
SETTINGS = {"budget": 6000, "offload_over": 1000, "max_age_days": 100_000}


def write_sample(target):
    with tempfile.TemporaryDirectory() as scratch:
        loop = Loop(Config(directory=scratch, **SETTINGS), thinks=True)
        loop.read(1500)
        while [edit.kind for edit in loop.edits][-2:] != ["trim", "mask"]:
            name = f"part{len(loop.reports)}"
            calls = [
                Call("Read", {"path": name}),
                Call("Write", {"path": f"new {name}", "content": lines_of(300, name)}),
            ]
            loop.ask(loop.reply(calls, lines_of(100, "said")), [lines_of(400, name), "Written."])
        request, conversation = loop.request(), loop.conversation
        sent = conversation.prepare(request).request
        originals = {ref: conversation.original(ref) for event in conversation.log() for ref in event.refs}
        kinds = [event.kind for event in conversation.log()]
        shutil.copytree(scratch, target / "store", ignore=shutil.ignore_patterns(".*"))
    expected = {"at": loop.clock(), "request": request, "sent": sent, "originals": originals, "kinds": kinds}
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


def test_the_current_version_has_a_sample():
    assert (STORES / f"v{FORMAT_VERSION}").is_dir()


@pytest.mark.parametrize("sample", sorted(STORES.glob("v*")), ids=lambda path: path.name)
def test_a_stored_conversation_opens_whole_and_goes_on_unchanged(sample, tmp_path):
    expected = json.loads((sample / "expected.json").read_text())
    shutil.copytree(sample / "store", tmp_path / "store")
    conversation = Conversation("loop", Config(directory=tmp_path / "store", **SETTINGS), clock=lambda: expected["at"])
    assert [event.kind for event in conversation.log()] == expected["kinds"]
    assert {ref: conversation.original(ref) for ref in expected["originals"]} == expected["originals"]
    prepared = conversation.prepare(expected["request"])
    assert prepared.request == expected["sent"]
    assert not prepared.report.edited
    assert not prepared.report.warnings


if __name__ == "__main__":
    write_sample(STORES / f"v{FORMAT_VERSION}")
