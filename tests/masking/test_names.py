import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from masking import name_set, names, names_line

NAMES = [
    *("src/billing/invoice.py", "/etc/nginx/sites", "invoice.pdf", r"C:\new\table.csv", "ada@example.org"),
    *("https://example.org/a?b=1&c=2", "parse_invoice", "InvoiceParser", "MAX_RETRIES", "größe_ändern", "--dry-run"),
    *("#W2378156", "#4821", "OPS-77", "ZFA04Y", "9f4350108b39", "6086499569", "112-3948571-2210394"),
    *("123e4567-e89b-12d3-a456-426614174000", "eu-west-cluster"),
]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("sentence", ["Look at {}.", '{{"key": "{}"}}', "({}), then", "first\\n{}", "\x1b[1m{}\x1b[0m"])
def test_a_name_from_any_domain_is_found_whole(name, sentence):
    if name.startswith(("http", "C:")) and "\\n" in sentence:
        sentence = sentence.replace("\\n", "\\n ")
    assert names(sentence.format(name)) == [name]
    assert name in name_set(sentence.format(name))


def test_words_dates_and_amounts_are_not_names():
    assert names("Nevertheless, a well-known and/or e.g. 2026-03-01T12:00:00 took 1250ms: 3.14159265, 10/12/2026") == []


def test_a_dotted_expression_gives_its_parts():
    assert set(names("self.line_items.add_row(order.total)")) == {"line_items", "add_row"}


def test_names_come_once_each_in_order_of_appearance():
    assert names("apply_coupon round_amount round_amount apply_coupon") == ["apply_coupon", "round_amount"]


def test_a_longer_path_holds_its_end():
    assert {"shop/tax_rules.py", "tax_rules.py", "tax_rules"} <= name_set("/repo/shop/tax_rules.py:12")


def test_a_huge_text_is_sampled_without_cutting_a_name():
    ids = [f"order_{n:07}_x" for n in range(200_000)]
    found = names(json.dumps(ids))
    assert 1000 < len(found) < 20_000
    assert set(found) <= set(ids)
    assert max(found) > ids[-10]


def test_a_line_takes_the_names_that_fit():
    assert names_line(["first_name", "x" * 99, "third_name", "fourth_name"], len, 40).endswith(
        ": first_name third_name"
    )
    assert names_line(["first_name"], len, 15) == names_line([], len, 100) == ""


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text() | st.sampled_from([*NAMES, "http://a.b/?ref=0123456789ab"])), st.integers(0, 300))
def test_a_line_is_safe_and_a_text_holds_its_own_names(words, allowance):
    line = names_line(words, len, allowance)
    assert len(line) <= allowance
    assert not {"\n", "\r", "\x1b"} & set(line)
    assert "ref=0" not in line
    assert set(names(" ".join(words))) <= name_set(" ".join(words))
