from itertools import pairwise

import pytest

from masking import Policy, Result, mask
from offload import MemoryBackend, StorageError, Store, estimate_tokens


def lines(name, count=100):
    return "\n".join(f"line {number} of {name}, which is like the others" for number in range(count))


def reads(count):
    return [Result("Read", {"file_path": f"{index}.py"}, lines(f"{index}.py")) for index in range(count)]


def size(results):
    return round(sum(estimate_tokens(result.text) for result in results))


def changed(before, after):
    return [index for index, (old, new) in enumerate(zip(before, after, strict=True)) if old != new]


@pytest.fixture
def store():
    return Store(MemoryBackend())


@pytest.mark.parametrize("results", [[], reads(10)])
def test_nothing_is_masked_or_saved_while_there_is_room(results):
    saved = []
    assert mask(results, budget=100_000, save=saved.append) == results
    assert saved == []


def test_old_results_become_stubs_that_lead_to_their_originals(store):
    results = reads(10)
    masked = mask(results, budget=size(results), save=store.put_pack)
    assert changed(results, masked) == list(range(7))
    assert results == reads(10)
    for index in range(7):
        header = masked[index].text.splitlines()[0]
        assert header.startswith(f"[Read: '{index}.py', 100 lines")
        assert store.get(header).text == results[index].text


def test_a_band_holds_back_its_kind_until_the_budget_is_passed(store):
    results = [Result("Bash", {"command": f"make {index}"}, lines(index)) for index in range(10)]
    assert mask(results, budget=round(size(results) / 0.7), save=store.put_pack) == results
    assert changed(results, mask(results, budget=size(results) - 100, save=store.put_pack)) == list(range(7))


def test_a_tool_s_own_band_takes_the_place_of_its_kind_s(store):
    results = [Result("Bash", {"command": f"make {index}"}, lines(index)) for index in range(10)]
    policy = Policy(tool_bands={"Bash": 0.5})
    masked = mask(results, budget=round(size(results) / 0.7), save=store.put_pack, policy=policy)
    assert changed(results, masked) == list(range(7))


def test_the_policy_says_how_many_stay(store):
    results = reads(10)
    assert changed(results, mask(results, budget=100, save=store.put_pack, policy=Policy(keep=8))) == [0, 1]


def test_a_loop_stays_in_its_budget_with_few_batches_and_no_stub_changes(store):
    history, sent = [], []
    for result in reads(120):
        history = mask([*history, result], budget=40_000, save=store.put_pack)
        sent.append(history)
    assert max(map(size, sent)) <= 40_000
    batches = [changed(before, after[:-1]) for before, after in pairwise(sent)]
    assert 0 < sum(map(bool, batches)) <= 12
    masked = [index for batch in batches for index in batch]
    assert len(masked) == len(set(masked))
    assert [store.get(history[index].text.splitlines()[0]).text for index in masked] == [
        lines(f"{index}.py") for index in masked
    ]


def test_what_must_stay_stays(store):
    typed = "<system-reminder>\nThe user sent a new message:\nLeave db.py alone.\nThanks.\nBye.\n</system-reminder>"
    results = [
        Result("Read", {"file_path": "deploy/SKILL.md"}, lines("the skill")),
        Result("push", {}, "No.\n" * 90, failed=True),
        Result("Read", {"file_path": "db.py"}, f"{lines('db.py')}\n\n{typed}"),
        *reads(3),
    ]
    masked = mask(results, budget=100, save=store.put_pack)
    assert changed(results, masked) == [2]
    assert "Leave db.py alone." in masked[2].text


def test_no_stub_is_given_for_what_could_not_be_saved():
    with pytest.raises(StorageError):
        mask(reads(10), budget=100, save=Store(MemoryBackend(), max_bytes=100).put_pack)


@pytest.mark.parametrize("budget", [0, -1, float("nan")])
def test_a_budget_must_be_above_zero(store, budget):
    with pytest.raises(ValueError, match="budget"):
        mask(reads(1), budget=budget, save=store.put_pack)
