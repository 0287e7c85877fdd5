"""Searching many outputs at once: what is found, in which order, and how it is shown."""

import json
import re

import pytest

from offload import BadQuery, Output, PageSize, Query, answer
from offload.documents import Document, Section
from offload.recall import Recall
from offload.references import parse_references

FILLER = "\n".join(f"step {number} of the build went as it should" for number in range(200))


class Shelf:
    """Outputs in the order in which they were stored."""

    def __init__(self, *texts):
        self.recall, self.outputs, self.loaded = Recall(), {}, []
        for text in texts:
            self.add(text)

    def add(self, text):
        output = Output(text, f"call {len(self.outputs) + 1}")
        self.outputs[output.ref] = output
        return output.ref

    def load(self, refs):
        self.loaded += refs
        return [(ref, self.outputs[ref]) for ref in refs]

    def ask(self, **arguments):
        documents = [Document(ref, [Section(each.origin, shows_file=True)]) for ref, each in self.outputs.items()]
        return self.recall.answer(Query(**arguments), documents, self.load, PageSize(), "all outputs")

    def hits(self, **arguments):
        return re.findall(r"^\d+(?: \(offset \d+\))?: (.*)$", self.ask(**arguments), re.MULTILINE)


@pytest.mark.parametrize(
    ("line", "query"),
    [
        ("def apply_late_fee(order):", "apply_late_fee"),
        ("def apply_late_fee(order):", "late fee"),
        ("const total = applyLateFee(order);", "late fee"),
        ("const total = applyLateFee(order);", "applylatefee"),
        ("const total = applyLateFee(order);", "plyLateF"),
        ("opened /srv/shop/till/refund-v2.py", "till/refund-v2.py"),
        (r"opened C:\shop\till.ini", r"C:\shop\till.ini"),
        ("KeyError: 'customer_id' (at line 3)", "KeyError: 'customer_id' (at"),
        ('he said "NOT" OR (NEAR', '"NOT" OR (NEAR'),
        ("commit 9f3c2ab71de0 is broken", "9f3c2ab"),
        ("commit 9f3c2ab71de0 is broken", "`9f3c2ab`"),
        ("order \uff21\uff22\uff23 is late", "late abc"),
        ("x =>> y", "=>>"),
        ("The agencies were adopting it", "agency adopted"),
        ("Le café est fermé", "cafe ferme"),
        ("Ошибка подключения к базе", "ошибка ПОДКЛЮЧЕНИЯ"),
        ("Ошибка подключения к базе", "подключение базы"),
        ("数据库连接失败请稍后重试", "连接失败"),
        ("数据库连接失败请稍后重试", "为什么数据库失败"),
        ("サーバーに接続できませんでした", "接続"),
        ("서버에서 오류가 발생했습니다", "오류"),
        ("ไม่สามารถเชื่อมต่อฐานข้อมูลได้", "ฐานข้อมูล"),
        ("भुगतान विफल हो गया", "विफल भुगतान"),
        ("فشل الاتصال بالخادم", "الاتصال"),
    ],
)
def test_names_paths_errors_and_any_script_are_found_first(line, query):
    shelf = Shelf(f"{FILLER}\n{line}\n{FILLER}", f"a fee for the order\nभुगतान सफल\n数据已保存\n{FILLER}")
    assert shelf.hits(search=query)[0] == line


def test_a_hit_names_its_call_and_where_to_read_on():
    shelf = Shelf(FILLER)
    ref = shelf.add(f"{FILLER}\nthe till is empty")
    assert shelf.ask(search="till").splitlines()[1:] == [f"[ref={ref}: call 2]", "201: the till is empty"]
    assert "201: the till is empty" in answer(shelf.outputs[ref], Query(ref=ref, lines="201"), PageSize())


@pytest.mark.parametrize("how", ["search", "grep"])
def test_the_same_text_appears_once_where_it_is_newest(how):
    shelf = Shelf("7\tthe till is empty\n8\tend", "9\t  the till is empty\n10\tend", FILLER)
    page = shelf.ask(**{how: "till"})
    assert page.count("the till is empty") == 1
    assert "call 2" in page


@pytest.mark.parametrize("how", ["search", "grep"])
def test_of_equal_hits_the_newest_is_first(how):
    assert Shelf("the port is 8001", "the port is 8002").hits(**{how: "port"}) == [
        "the port is 8002",
        "the port is 8001",
    ]


def test_a_question_finds_the_answer_that_shares_no_word_with_it():
    shelf = Shelf(f"{FILLER}\nA: Which ledger does the Lisbon shop use?\nB: The green one.\n{FILLER}")
    assert "B: The green one." in shelf.hits(search="What ledger is used in Lisbon?")


@pytest.mark.parametrize("how", ["search", "grep"])
def test_a_hit_in_a_giant_line_is_short_and_its_offset_reads_on(how):
    rows = {number: {"note": "late" if number != 900 else "smashed"} for number in range(2000)}
    shelf = Shelf(json.dumps(rows))
    [(offset, text)] = re.findall(r"^1 \(offset (\d+)\): (.*)$", shelf.ask(**{how: "smashed"}), re.MULTILINE)
    assert len(text) <= 400
    assert json.dumps(rows)[int(offset) :].startswith(text)


@pytest.mark.parametrize("how", ["search", "grep"])
def test_the_pages_together_give_every_hit_once(how):
    shelf, found, offset = Shelf(FILLER, FILLER + "\nmore"), [], 0
    while True:
        found += shelf.hits(**{how: "build"}, offset=offset)
        page = shelf.ask(**{how: "build"}, offset=offset)
        assert len(page) <= 4000
        if not (more := re.search(r"offset=(\d+)\.\]$", page)):
            break
        offset = int(more[1])
    assert sorted(found) == sorted(FILLER.splitlines())


def test_grep_shows_the_lines_around_a_hit_only_if_asked():
    shelf = Shelf("one\ntwo\nthree")
    assert shelf.ask(grep="two").splitlines()[2:] == ["2: two"]
    assert shelf.ask(grep="two", context=1).splitlines()[2:] == ["1- one", "2: two", "3- three"]


def test_a_later_search_reads_only_what_is_new_and_skips_what_is_gone():
    shelf = Shelf("the till is empty", FILLER)
    gone, _ = shelf.outputs
    shelf.ask(search="till")
    shelf.loaded.clear()
    new = shelf.add("the till is full")
    del shelf.outputs[gone]
    assert shelf.hits(search="till") == ["the till is full"]
    assert shelf.loaded == [new]


def test_a_rare_word_is_found_among_more_common_ones_than_are_scored():
    common = "\n".join(f"build step {number}" for number in range(12_000))
    assert Shelf("the build of the till", common).hits(search="till build")[0] == "the build of the till"


def test_an_exact_line_is_found_behind_more_alike_ones_than_are_scored():
    alike = "\n".join(f"value = 1 # {number}" for number in range(6000))
    assert Shelf("value = -1", alike).hits(search="value = -1") == ["value = -1"]


def test_control_codes_and_lone_surrogates_in_a_hit_stay_text():
    assert Shelf("\x1b[31mtill\x1b[0m \x00 \ud83d").hits(search="till") == ["till \\x00 \ufffd"]


def test_a_query_with_a_lone_surrogate_gets_an_answer():
    with pytest.raises(BadQuery):
        Query.parse({"search": "till \ud83d"})


def test_no_match_says_what_was_searched():
    assert Shelf(FILLER).ask(search="zebra") == "[No match for 'zebra' in all outputs.]"


def test_a_bad_pattern_is_named():
    with pytest.raises(BadQuery, match="not a valid regular expression"):
        Shelf(FILLER).ask(grep="(")


@pytest.mark.parametrize(
    "typed", ["aaaaaaaaaaaa bbbbbbbbbbbb", "ref=AAAAAAAAAAAA, ref=bbbbbbbbbbbb", '["aaaaaaaaaaaa", "bbbbbbbbbbbb"]']
)
def test_several_references_may_be_typed_in_any_way(typed):
    assert parse_references(typed) == ["a" * 12, "b" * 12]


def test_a_header_that_names_a_file_is_one_reference():
    assert parse_references(f"masked, ref={'a' * 12}, lines 2-9 of /s/pack-{'b' * 12}.txt]") == ["a" * 12]
