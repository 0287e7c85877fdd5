"""What a store promises on every backend."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from offload import (
    FolderBackend,
    LimitExceeded,
    MemoryBackend,
    NewerFormat,
    Output,
    OutputEvicted,
    StorageError,
    Store,
    UnknownReference,
)
from offload.output import MAX_OUTPUT_CHARS
from offload.store import FORMAT_VERSION


@pytest.fixture(params=["folder", "memory", "redis"])
def connect(request, directory):
    """Opens the backend of a conversation, as another worker would."""
    if request.param == "folder":
        return lambda name="one": FolderBackend(directory, directory.folder_of(name))
    if request.param == "memory":
        backends = {"one": MemoryBackend(), "other": MemoryBackend()}
        return lambda name="one": backends[name]
    url, prefix = request.getfixturevalue("redis_url"), uuid.uuid4().hex
    from offload.backends.redis import RedisBackend

    return lambda name="one": RedisBackend(url, prefix + name, max_age_seconds=600)


def output(number, size=100):
    return Output(f"<{number}>".ljust(size, "."), f"Bash: 'make {number}'")


def file_sizes(store):
    return store.backend.transact(lambda shelf: [len(shelf.read_file(name)) for name in shelf.file_names()])


def held(store, numbers, size=100):
    """Those that read back exactly. Any other must say that it was evicted."""
    found = []
    for number in numbers:
        try:
            assert store.get(output(number, size).ref) == output(number, size)
        except OutputEvicted:
            continue
        found.append(number)
    return found


AWKWARD = [
    Output(""),
    Output("\n"),
    Output("a\r\nb\r\x00\x1b[31m\ud83d 🙂 中\n\n"),
    Output("=== ref=0123456789ab, 3 bytes, 0 images, from x ===\nabc\n"),
    Output("caption\nbelow", images=("data:image/png;base64,AAAA", "data:image/gif;base64,BBBB")),
    Output("", images=("data:image/png;base64,CCCC",)),
]


def test_outputs_read_back_exactly_from_another_worker(connect):
    refs = [Store(connect()).put(each).ref for each in AWKWARD]
    assert refs == [each.ref for each in AWKWARD]
    assert [Store(connect()).get(ref) for ref in refs] == AWKWARD


def test_members_of_a_pack_read_back_exactly(connect):
    stored = Store(connect()).put_pack(AWKWARD * 2)
    assert [Store(connect()).get(each.ref) for each in stored] == AWKWARD * 2


def test_an_origin_that_is_not_one_clean_line_does_not_break_a_pack(connect):
    store = Store(connect())
    stored = store.put_pack([Output("a", "two\nlines \ud800 ===\n"), Output("b")])
    assert [store.get(each.ref).text for each in stored] == ["a", "b"]


def test_an_image_in_wrapped_base64_stays_apart_from_the_text(connect):
    store = Store(connect())
    read = store.get(store.put(Output("text", images=("data:image/png;base64,AAAA\nBBBB\n",))).ref)
    assert (read.text, read.images) == ("text", ("data:image/png;base64,AAAABBBB",))


def test_the_file_cap_evicts_the_oldest(connect):
    store = Store(connect(), max_files=3)
    for number in range(5):
        store.put(output(number))
    assert held(store, range(5)) == [2, 3, 4]
    assert len(file_sizes(store)) == 3


def test_the_byte_cap_evicts_the_oldest(connect):
    store = Store(connect(), max_bytes=200)
    for number in range(5):
        store.put(output(number))
    assert held(store, range(5)) == [3, 4]
    assert sum(file_sizes(store)) == 200


def test_reading_does_not_renew_an_output_but_storing_it_again_does(connect):
    store = Store(connect(), max_files=3)
    for number in range(3):
        store.put(output(number))
    store.put(output(0))
    store.get(output(1).ref)
    store.put(output(3))
    assert held(store, range(4)) == [0, 2, 3]


def test_an_evicted_reference_names_its_call_and_can_be_restored(connect):
    store = Store(connect(), max_files=1)
    first = store.put(output(0))
    store.put(output(1))
    with pytest.raises(OutputEvicted, match=rf"ref={first.ref} was evicted.*Bash: 'make 0'"):
        store.get(first.ref)
    assert store.put(output(0)) == first
    assert held(store, [0]) == [0]


def test_a_pack_of_300_resolves_and_flushes_no_offloaded_output(connect):
    store = Store(connect(), max_files=5)
    for number in range(5):
        store.put(output(number))
    store.put_pack([output(number) for number in range(5, 305)])
    assert held(store, range(305)) == list(range(305))


def test_packs_count_toward_the_byte_cap(connect):
    store = Store(connect(), max_bytes=500)
    store.put_pack([output(0), output(1)])
    store.put_pack([output(2), output(3)])
    assert held(store, range(4)) == [2, 3]
    with pytest.raises(StorageError, match="max_bytes"):
        store.put_pack([output(4, 300), output(5, 300)])
    assert held(store, range(4)) == [2, 3]


def test_a_packed_output_outlives_its_own_file(connect):
    store = Store(connect(), max_files=1)
    store.put_pack([output(0)])
    store.put(output(0))
    store.put(output(1))
    assert held(store, [0, 1]) == [0, 1]


def test_an_output_over_the_byte_cap_keeps_its_ends_and_evicts_nothing(connect):
    store = Store(connect(), max_bytes=1000)
    store.put(output(0, 800))
    giant = Output("start" + "中" * 5000 + "finish")
    stored = store.put(giant)
    kept = store.get(stored.ref)
    assert (stored.ref, stored.whole, kept.whole) == (giant.ref, False, False)
    assert (kept.text[:5], kept.text[-6:]) == ("start", "finish")
    assert "not stored" in kept.text
    assert store.put(giant) == stored
    assert held(store, [0], 800) == [0]
    assert sum(file_sizes(store)) <= 1000


@pytest.mark.parametrize("caps", [{"max_bytes": 200}, {"max_bytes": 1000, "max_files": 2}])
def test_a_full_store_keeps_nothing_of_outputs_over_the_byte_cap(connect, caps):
    store = Store(connect(), **caps)
    store.put(output(0))
    store.put(output(1))
    for number in (2, 3):
        stored = store.put(output(number, 5000))
        assert (stored.size, stored.path, stored.whole) == (0, None, False)
    assert store.get(output(2, 5000).ref) == Output("", "Bash: 'make 2'", whole=False)
    assert held(store, [0, 1]) == [0, 1]


def test_a_raised_cap_lets_a_cut_output_be_stored_whole(connect):
    Store(connect(), max_bytes=1000).put(output(0, 5000))
    store = Store(connect())
    assert store.put(output(0, 5000)).whole
    assert held(store, [0], 5000) == [0]


def test_a_conversation_cannot_read_another(connect):
    ref = Store(connect()).put(output(0)).ref
    other = Store(connect("other"))
    with pytest.raises(UnknownReference):
        other.get(ref)
    assert not other.backend.exists()
    other.put(output(1))
    with pytest.raises(UnknownReference):
        other.get(ref)


def test_concurrent_writers_lose_nothing_and_keep_the_cap(connect):
    def write(worker):
        store = Store(connect(), max_files=10)
        for number in range(worker * 5, worker * 5 + 5):
            store.put(output(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    store = Store(connect())
    assert len(held(store, range(40))) == len(file_sizes(store)) == 10


def test_transactions_do_not_interleave(connect):
    def count(shelf, epoch):
        shelf.set("count", (shelf.get("count") or b"") + b".")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: Store(connect()).transact(count), range(40)))
    assert connect().transact(lambda shelf: shelf.get("count")) == b"." * 40


def test_a_newer_format_is_refused_and_left_alone(connect):
    store = Store(connect())
    ref = store.put(output(0)).ref
    meta = b'{"version": %d, "layout": "new"}' % (FORMAT_VERSION + 1)
    store.backend.transact(lambda shelf: shelf.set("meta", meta))
    with pytest.raises(NewerFormat, match="Upgrade stubble"):
        store.get(ref)
    with pytest.raises(NewerFormat):
        store.put(output(1))
    assert store.backend.transact(lambda shelf: shelf.get("meta")) == meta
    assert file_sizes(store) == [100]


def test_a_damaged_queue_is_rebuilt_from_the_files(connect):
    store = Store(connect())
    store.put(output(0))
    store.put_pack([output(1)])
    store.backend.transact(lambda shelf: shelf.set("queue", b"{"))
    store.put(output(2))
    assert held(store, range(3)) == [0, 1, 2]


def test_an_output_past_the_size_limit_is_refused():
    with pytest.raises(LimitExceeded, match=f"{MAX_OUTPUT_CHARS:,}"):
        Store(MemoryBackend()).put(Output("x" * (MAX_OUTPUT_CHARS + 1)))


def test_an_older_store_keeps_its_version_until_it_is_written_to(connect):
    store = Store(connect())
    store.put(output(0))
    meta = b'{"version":1,"epoch":"first"}'
    store.backend.transact(lambda shelf: shelf.set("meta", meta))

    assert held(store, [0]) == [0]
    assert store.backend.transact(lambda shelf: shelf.get("meta")) == meta

    store.put(output(1))
    assert held(store, [0, 1]) == [0, 1]
    assert store.backend.transact(lambda shelf: shelf.get("meta")) == meta.replace(b"1", b"%d" % FORMAT_VERSION)


@pytest.mark.parametrize("caps", [{}, {"max_files": 3}, {"max_bytes": 450}])
def test_many_outputs_at_once_are_stored_as_they_would_be_one_by_one(connect, caps):
    at_once, one_by_one = Store(connect(), **caps), Store(connect("other"), **caps)
    outputs = [output(number) for number in (0, 1, 2, 3, 4, 5, 1)] + [output(6, size=500)]

    stored = at_once.put_all(outputs)

    expected = [one_by_one.put(each) for each in outputs]
    assert [(each.ref, each.file, each.whole) for each in stored] == [(e.ref, e.file, e.whole) for e in expected]
    assert held(at_once, range(6)) == held(one_by_one, range(6))
    assert sorted(file_sizes(at_once)) == sorted(file_sizes(one_by_one))
