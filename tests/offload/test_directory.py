"""Privacy of the directory, and the caps over all of its conversations."""

import gc
import os
import stat
import tempfile
import threading
import time
from pathlib import Path

import pytest

from offload import Directory, Output, StorageError
from offload.backends.directory import folder_name, project_folder
from tests.offload.stores import folder_store

DAY = 24 * 3600


@pytest.fixture
def default(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return Directory()


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def age(path, seconds):
    then = time.time() - seconds
    for each in (path, *path.rglob("*")):
        os.utime(each, (then, then))


def test_everything_is_private_whatever_the_umask(directory):
    before = os.umask(0)
    try:
        store = folder_store(directory)
        store.put(Output("one"))
        store.put_pack([Output("two")])
    finally:
        os.umask(before)
    assert {(path.is_dir(), mode(path)) for path in (directory.path, *directory.path.rglob("*"))} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_files_are_plain_and_a_pack_cites_the_lines_of_each_member(directory):
    store = folder_store(directory)
    assert Path(store.put(Output("as\r\nit was")).path).read_bytes() == b"as\r\nit was"
    texts = ["one", "two\nlines\n", "", "three\n\nlines"]
    for text, stored in zip(texts, store.put_pack([Output(text) for text in texts]), strict=True):
        first, last = stored.lines
        assert "\n".join(Path(stored.path).read_text().split("\n")[first - 1 : last]) == text


@pytest.mark.parametrize("conversation", ["../outside", "/", "", "a\x00b\ud800", "x" * 1500])
def test_no_conversation_id_leads_outside_the_directory(directory, tmp_path, conversation):
    path = Path(folder_store(directory, conversation).put(Output("text")).path)
    assert path.resolve().parent.parent == directory.path.resolve()
    assert list(tmp_path.iterdir()) == [directory.path]


@pytest.mark.parametrize("target_exists", [True, False])
def test_a_default_directory_that_is_a_symlink_is_refused(default, tmp_path, target_exists):
    target = tmp_path / "elsewhere"
    if target_exists:
        target.mkdir()
    default.path.symlink_to(target)
    with pytest.raises(StorageError, match="symlink"):
        folder_store(default).put(Output("secret"))
    assert list(target.glob("*")) == []


def test_a_default_directory_of_another_user_is_refused(default):
    default.path.mkdir()
    try:
        os.chown(default.path, os.getuid() + 1, -1)
    except OSError:
        pytest.skip("only root can give a folder away")
    with pytest.raises(StorageError, match="another user owns it"):
        folder_store(default).put(Output("secret"))
    with pytest.raises(StorageError, match="another user owns it"):
        default.sweep()
    assert list(default.path.iterdir()) == []


def test_an_open_default_directory_is_made_private(default):
    default.path.mkdir()
    default.path.chmod(0o777)
    folder_store(default).put(Output("secret"))
    assert mode(default.path) == 0o700


def test_a_chosen_directory_may_be_a_symlink(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    store = folder_store(Directory(tmp_path / "link"))
    assert store.get(store.put(Output("text")).ref).text == "text"


@pytest.mark.parametrize("size", [10, 60_000], ids=["mostly indexes", "mostly outputs"])
def test_abandoned_conversations_stay_under_the_total_cap_with_no_daemon(tmp_path, size):
    directory = Directory(tmp_path, max_total_bytes=1_000_000)
    for number in range(80):
        folder_store(directory, str(number)).put(Output("x" * size))
        assert sum(path.stat().st_size for path in tmp_path.glob("c-*/**/*") if path.is_file()) <= 1_000_000
    assert not directory.folder_of("0").exists()
    assert all(directory.folder_of(str(number)).exists() for number in range(75, 80))


def test_a_later_write_removes_old_conversations_and_nothing_else(tmp_path):
    directory = Directory(tmp_path, max_age_seconds=7 * DAY)
    for name, days in (("old", 8), ("recent", 6)):
        folder_store(directory, name).put(Output(name))
        age(directory.folder_of(name), days * DAY)
    (tmp_path / "notes").mkdir()
    age(tmp_path / "notes", 100 * DAY)
    age(tmp_path / ".swept", DAY)
    folder_store(directory, "new").put(Output("new"))
    assert set(directory.folders()) == {directory.folder_of("recent"), directory.folder_of("new")}
    assert (tmp_path / "notes").exists()


def test_a_sweep_says_what_it_removed(directory):
    assert directory.sweep().conversations == 0
    folder_store(directory).put(Output("x" * 100_000))
    age(directory.path, 8 * DAY)
    swept = directory.sweep()
    assert swept.conversations == 1
    assert swept.size > 100_000


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are listed through /proc")
def test_a_thread_keeps_only_its_last_three_indexes_open(directory):
    stores = [folder_store(directory, f"conversation {number}") for number in range(6)]
    for store in stores:
        store.put(Output("output"))
    open_files = [each.resolve() for each in Path("/proc/self/fd").iterdir()]
    folders = {each.parent.parent for each in open_files if each.is_relative_to(directory.path.resolve())}
    assert folders == {store.backend.folder.resolve() for store in stores[3:]}


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="open files are listed through /proc")
def test_a_thread_that_ends_leaves_no_index_open(directory):
    store = folder_store(directory)
    gc.disable()
    try:
        for number in range(5):
            thread = threading.Thread(target=store.put, args=[Output(f"output {number}")])
            thread.start()
            thread.join()
        open_files = [each.resolve() for each in Path("/proc/self/fd").iterdir()]
    finally:
        gc.enable()
    assert store.get(Output("output 4").ref).text == "output 4"
    assert [each for each in open_files if each.is_relative_to(directory.path.resolve())] == []


def test_a_sweep_reaches_into_a_projects_folder_and_removes_that_once_it_is_empty_and_old(tmp_path):
    directory = Directory(tmp_path, max_age_seconds=100)
    folder = project_folder(directory, "/shop") / folder_name("one")
    folder.mkdir(parents=True)
    os.utime(folder, (0, 0))
    assert directory.sweep().conversations == 1
    os.utime(folder.parent, (0, 0))
    directory.sweep()
    assert not folder.parent.exists()
