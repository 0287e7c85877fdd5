"""Lists of records: their previews, their pages and queries over them."""

import csv
import io
import json
import pprint
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offload import Output, PageSize, Query, answer
from offload.preview import excerpt
from tests.offload.test_preview import CONTROL
from tests.offload.test_preview_kinds import numbered, under_status

NAMES = ["id", "customer", "zip", "total"]
ROWS = [[n, f"Zoë {n}", f"{n:05}", n * 2.5] for n in range(600)]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def delimited(rows=ROWS, **options):
    file = io.StringIO()
    csv.writer(file, **options).writerows([NAMES, *rows])
    return file.getvalue()


def drawn(border, rule):
    lines = [border + " | ".join(map(str, row)) + border for row in [NAMES, *ROWS]]
    return "\n".join([lines[0], rule, *lines[1:], "(600 rows)" * (not border)])


TABLES = {
    "CSV": delimited(lineterminator="\n"),
    "CSV with a BOM and CRLF": "\ufeff" + delimited(quoting=csv.QUOTE_ALL),
    "CSV with quoted newlines": delimited([[n, f"{name}\n", *rest] for n, name, *rest in ROWS]),
    "semicolons": delimited(delimiter=";"),
    "tabs": delimited(delimiter="\t"),
    "a file": numbered(delimited()),
    "a command": under_status(delimited()),
    "psql": drawn("", "----+----+----+----"),
    "Markdown": drawn("|", "|---|---|---|---|"),
}
LISTS = {
    "JSON": json.dumps(RECORDS),
    "nested JSON": json.dumps({"tags": ["a", "b"], "data": [{"orders": RECORDS}]}, separators=(",", ":")),
    "indented JSON": json.dumps(RECORDS, indent=2),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "columns and rows": json.dumps({"columns": NAMES, "rows": ROWS}),
    "indented values, as from jq": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "Python": repr(RECORDS),
    "Python, pretty": pprint.pformat(RECORDS, sort_dicts=False),
    "Python, in a dict": repr({"ok": True, "data": {"orders": RECORDS}}),
    "CSV in JSON": json.dumps({"ok": True, "output": delimited()}),
    "JSON in JSON": json.dumps({"ok": True, "output": json.dumps(RECORDS)}),
}


def read(text, **arguments):
    return answer(Output(text), Query(ref="abc", **arguments), PageSize())


@pytest.mark.parametrize("form", TABLES | LISTS)
def test_a_preview_has_the_count_the_columns_and_a_line_for_each_record_that_fits(form):
    text = (TABLES | LISTS)[form]
    shown = excerpt(text)
    assert re.search(r"^600 records[^:]*: id \| customer \| zip \| total$", shown, re.MULTILINE)
    lines = re.findall(r"^(\d+): (\d+) \| Zoë \2 \| 0+\2 \| ", shown, re.MULTILINE)
    assert len(lines) > 15
    assert f"... and {600 - len(lines)} more" in shown
    line, record = lines[-1]
    assert re.search(rf"Zoë {record}\b", read(text, lines=f"{line}-{int(line) + 2 * ('indented' in form)}"))


@pytest.mark.parametrize("form", [*TABLES, "columns and rows", "CSV in JSON"])
@pytest.mark.parametrize("arguments", [{"lines": "300-"}, {"grep": "Zoë 300"}, {"offset": 5000}], ids=str)
def test_each_page_of_a_table_has_its_column_names(form, arguments):
    assert read((TABLES | LISTS)[form], **arguments).split("\n")[1] == "[Columns: id, customer, zip, total]"


@pytest.mark.parametrize("form", TABLES)
def test_a_query_compares_a_tables_numbers_and_keeps_its_ids(form):
    assert read(TABLES[form], query="[?total > `1494`].zip").endswith('["00598", "00599"]')
    assert read(TABLES[form], query="[?id == '7' || id == `8`].customer").endswith('["Zoë 7", "Zoë 8"]')


@pytest.mark.parametrize(
    "text", [delimited([*ROWS[:9], [""] * 4, ["  "], *ROWS[9:]]), delimited(lineterminator=",\n")], ids=["gaps", "ends"]
)
def test_a_spreadsheets_empty_rows_and_last_separator_are_no_data(text):
    assert excerpt(text).startswith("600 records: id | customer | zip | total")
    assert read(text, query="[9].id").endswith("\n9")


def test_rows_as_python_prints_them_can_be_queried():
    assert read(LISTS["Python, in a dict"], query="data.orders[7].zip").endswith('"00007"')
    text = "[" + ", ".join(f"({n}, 'é', Decimal('-1.5'), datetime.date(2026, 1, 2))" for n in range(50)) + "]"
    assert read(text, query="[7]").endswith('[7, "é", -1.5, "datetime.date(2026, 1, 2)"]')
    assert "\n8: (7, 'é'," in read(text, lines="8")


@pytest.mark.parametrize("words", [30, 900])
def test_every_result_of_a_search_is_named_at_a_line_that_holds_it(words):
    results = [
        {"kind": "page", "text": "Prices fell.\n" * words, "url": f"https://example.com/{n}", "title": f"Report {n}"}
        for n in range(12)
    ]
    text = json.dumps({"query": "prices", "results": results})
    shown = excerpt(text)
    lines = re.findall(r"^(\d+): .*Report \d+$", shown, re.MULTILINE)
    assert len(lines) == 12
    assert '"kind"' not in shown
    assert all(f'{line}: {{"kind": "page"' in read(text, lines=line) for line in lines)


def test_a_wide_record_gives_its_own_title_and_id_and_names_the_rest():
    issues = [
        {f"link_{k}": f"https://example.com/{k}/{n}/{'x' * 60}" for k in range(9)}
        | {"user": {"name": f"u{n}"}, "key": f"OPS-{n}", "title": f"Printer {n} is jammed"}
        for n in range(200)
    ]
    shown = excerpt(json.dumps(issues))
    assert "OPS-3 | Printer 3 is jammed" in shown
    assert "\nOther columns: link_0, link_1" in shown


def test_the_failed_rows_of_a_table_are_counted():
    text = "job,status\n" + "".join(f"j{n},{'failed' if n % 100 == 50 else 'done'}\n" for n in range(900))
    assert 'look failed: 9\n[50]: {"job": "j50", "status": "failed"}' in excerpt(text)


@pytest.mark.parametrize(
    "line",
    [
        "2026-01-05 12:00:00,{0} INFO started",
        "compiled module {0}, took {0} ms, no warnings",
        "INFO | worker {0} | started",
        "call(first_{0}, second)",
        "total_{0} = {0};",
        "{0},{0},{0}",
    ],
)
def test_logs_and_code_are_not_tables(line):
    assert "records" not in excerpt("\n".join(line.format(n) for n in range(900)))


PIECES = [
    "a,b\n",
    "1,2\n",
    '"',
    "\t",
    "|",
    "\r",
    "\n",
    "[",
    "]",
    '{"a": 1}',
    "(1, 'é')",
    ", ",
    "\ufeff",
    "\ud83d",
    "ref=1",
]
VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from(PIECES) | st.just("x\n" * 150),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["", "id", "ref=2\x07"]), inner),
)
TEXTS = (
    st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "a,b\n" + "".join(pieces) * 9)
    | st.lists(VALUES, min_size=2, max_size=6).map(json.dumps)
    | st.lists(VALUES, min_size=2, max_size=6).map(repr)
)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(TEXTS, st.sampled_from([100, 1000]))
def test_any_table_gives_a_bounded_and_safe_excerpt_and_can_be_read(text, chars):
    shown = excerpt(text, chars)
    assert len(shown) <= chars * 1.2 + 40
    assert not CONTROL.search(shown)
    assert not re.search(r"ref=\d", shown)
    assert read(text, lines="1-").startswith("[ref=abc: ")
