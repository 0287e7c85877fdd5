"""What a released version stored must open in every later one.

`stores/` holds samples of each format version, which are never changed. `store_samples.py` says how to add more.
"""

import json
import shutil

import pytest

from tests.stubble.store_samples import CURRENT, SAMPLES, STORES, config_for, contents_of


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


def test_the_current_version_has_every_sample():
    assert {folder.name for folder in CURRENT.glob("*/")} == SAMPLES.keys()


@pytest.mark.parametrize("folder", sorted(STORES.glob("v*/*/")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_conversation_opens_whole_and_goes_on_unchanged(folder, tmp_path):
    sample, expected = SAMPLES[folder.name], json.loads((folder / "expected.json").read_text())
    config = config_for(shutil.copytree(folder / "store", tmp_path / "store"))
    stored = {"kinds": expected["kinds"], "originals": expected["originals"]}

    conversation = sample.open(config, expected)
    assert contents_of(conversation) == stored
    assert sample.resume(config, expected) == expected["sent"]
    assert contents_of(conversation) == stored, "a decision was made again"
