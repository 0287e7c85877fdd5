import pytest

from masking import Item
from masking.planning import worth_sparing


@pytest.mark.parametrize(("later_saving", "is_spared"), [(0, True), (199, True), (200, False), (3000, False)])
def test_a_much_smaller_answer_to_the_same_call_does_not_supersede_a_read(later_saving, is_spared):
    reads = [Item("read", n, 0, saving, path="a.py", call="read a.py") for n, saving in enumerate((1000, later_saving))]
    assert (0 in worth_sparing(reads)) == is_spared


@pytest.mark.parametrize(("gap", "spared"), [(50, [0]), (51, [])])
def test_a_read_is_spared_for_50_exchanges_after_its_file_was_last_named(gap, spared):
    items = [Item("read", 0, 0, path="a.py"), Item("edit", 50, 0, path="a.py"), Item("shell", 50 + gap, 0)]
    assert worth_sparing(items) == spared


def test_a_search_is_not_spared_for_its_path():
    assert worth_sparing([Item("search", 0, 0, path="a.py"), Item("edit", 1, 0, path="a.py")]) == []


@pytest.mark.parametrize(("kind", "call", "spared"), [("read", "again", [1]), ("shell", "again", []), ("read", "", [])])
def test_only_a_read_is_spared_for_having_been_made_twice(kind, call, spared):
    assert worth_sparing([Item(kind, n, 0, 1000, call=call) for n in range(2)]) == spared


def test_only_the_last_copy_of_a_text_is_spared():
    assert worth_sparing([Item("lookup", n, 0, content="same", retrieved=True) for n in range(2)]) == [1]
