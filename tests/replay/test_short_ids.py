import json

import pytest

from stubble import Config
from stubble.replay.short_ids import position_of, short_ids
from stubble.replay.workers import replay_totals
from tests.replay.recordings import agent_run, script_of


@pytest.mark.parametrize(
    ("arguments", "ids"),
    [
        ({"order": "#W2378156", "note": "late"}, ["W2378156"]),
        ({"order": 4711, "account": "5120"}, ["4711", "5120"]),
        ({"reservation_id": "XEHMKB", "itemIds": [300, "a-7"]}, ["XEHMKB", "300", "a-7"]),
        ({"flights": [{"flight": "HAT170", "date": "2024-05-20"}]}, ["HAT170"]),
        ({"sql": "SELECT * FROM t WHERE id = 48213 OR code = 'ZFA04Y' LIMIT 10000"}, ["48213", "ZFA04Y"]),
        ({"text": "See OPS-42 and 3f9a1c2, then ask kim@example.org."}, ["OPS-42", "3f9a1c2", "kim@example.org"]),
        ({"text": "请退款ORD-00450谢谢"}, ["ORD-00450"]),
        ({"offset": 12345, "line_number": 4711, "amount": 1250, "ratio": 12.345, "id": True}, []),
        ({"command": "sed -n 120,180p a.py | iconv -f utf-8 | sha256sum; sleep 500ms", "code": "x = 1"}, []),
    ],
)
def test_ids_are_told_from_words_and_measures(arguments, ids):
    assert list(short_ids(arguments)) == ids


def test_an_id_is_not_found_inside_a_longer_one():
    assert [position_of("4711", text) for text in ("147110", "47112, 4711", "4711", "订单4711号")] == [-1, 7, 0, 2]


@pytest.mark.parametrize(("order", "rereads"), [(7451, 1), ("7451", 1), (9999, 0)])
def test_an_order_that_only_an_offloaded_list_holds_is_read_again(order, rereads):
    orders = json.dumps([{"order": 7000 + number, "note": "the parcel came late"} for number in range(900)])
    script = script_of(agent_run([("find_orders", {}, orders), ("refund", {"order": order}, "Refunded.")]))
    assert replay_totals(script, Config()).rereads == rereads
    assert replay_totals(script, Config(offload_over=100_000)).rereads == 0
