"""What a released version stored must open in every later one.

`stores/` holds samples of each format version, which are never changed. `store_samples.py` says how to add more.
"""

import json
import re
import shutil

import pytest

from tests.stubble.store_samples import CURRENT, SAMPLES, STORES, config_for, contents_of, details_of


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


def test_the_current_version_has_every_sample():
    assert {folder.name for folder in CURRENT.glob("*/")} == SAMPLES.keys()


def test_no_sample_names_a_folder_of_the_machine_that_wrote_it():
    paths = re.compile(rb'"project":"/[^"]|/(tmp|var/folders)/')
    assert [file for file in STORES.rglob("*") if file.is_file() and paths.search(file.read_bytes())] == []


@pytest.mark.parametrize("folder", sorted(STORES.glob("v*/*/")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_conversation_opens_whole_and_goes_on_unchanged(folder, tmp_path):
    sample, expected = SAMPLES[folder.name], json.loads((folder / "expected.json").read_text())
    config = config_for(shutil.copytree(folder / "store", tmp_path / "store"))
    for tombstone in expected.get("tombstones", ()):
        (config.directory / tombstone).mkdir(parents=True)
    stored = {"kinds": expected["kinds"], "originals": expected["originals"]}

    conversation = sample.open(config, expected)
    assert contents_of(conversation) == stored
    if "details" in expected:
        assert details_of(conversation) == expected["details"]
    assert sample.resume(config, expected) == expected["sent"]
    assert contents_of(conversation) == stored, "a decision was made again"
