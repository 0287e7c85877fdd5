import pytest

from masking import Item
from masking.planning import worth_sparing


@pytest.mark.parametrize(("later_saving", "is_spared"), [(0, True), (60, True), (900, False), (3000, False)])
def test_a_much_smaller_answer_to_the_same_call_does_not_supersede_a_read(later_saving, is_spared):
    reads = [Item("read", n, 0, saving, path="a.py", call="read a.py") for n, saving in enumerate((1000, later_saving))]
    assert (0 in worth_sparing(reads)) == is_spared
