import json
import re

import pytest

from offload import BadQuery, Output, PageSize, Query, answer, estimate_tokens, tool_definition
from offload.preview import excerpt

PAGE = PageSize(tokens=1000)
LOG = "".join(f"line {number}\n" for number in range(1, 5001))
ITEMS = json.dumps({"items": [{"id": n, "name": f"user {n}"} for n in range(2000)]})
MORE = re.compile(r'\[More: call again with .*?(?:lines="(?P<lines>[\d-]+)"|offset=(?P<offset>\d+))\.\]')


def ask(text, **arguments):
    reply = answer(Output(text), Query.parse({"ref": "abc", **arguments}), PAGE)
    assert estimate_tokens(reply) < PAGE.tokens * 1.2
    assert reply.encode().startswith(b"[ref=abc: ")
    return reply


def body(text, **arguments):
    return ask(text, **arguments).split("\n")[1:]


def pages(text, **arguments):
    """The body of each page, following the answers' own directions to the end."""
    while True:
        lines = body(text, **arguments)
        more = MORE.fullmatch(lines[-1]) if lines else None
        yield "\n".join(lines[:-1] if more else lines)
        if not more:
            return
        following = {**arguments, **{name: value for name, value in more.groupdict().items() if value}}
        assert following != arguments
        arguments = following


def numbers(text, **arguments):
    return [int(n) for page in pages(text, **arguments) for n in re.findall(r"(?m)^(\d+):", page)]


@pytest.mark.parametrize(
    "lines", ["120-122", "120:122", " 120 to 122", "[120, 122]", "L120-L122", [120, 122], (120, 122)]
)
def test_a_range_of_lines(lines):
    assert ask(LOG, lines=lines) == "[ref=abc: lines 120-122 of 5000]\n120: line 120\n121: line 121\n122: line 122"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [(7, [7]), ("7", [7]), ([7], [7]), ("4999-", [4999, 5000]), ("4999-99999", [4999, 5000]), ("0-2", [1, 2])],
)
def test_single_open_and_overlong_ranges(lines, expected):
    assert numbers(LOG, lines=lines) == expected


@pytest.mark.parametrize("text", [LOG, LOG.rstrip(), LOG.replace("\n", "\r\n"), "\n" * 5000], ids=range(4))
def test_paging_by_lines_gives_each_line_once(text):
    assert numbers(text) == list(range(1, 5001))


@pytest.mark.parametrize(
    "text", [json.dumps(list(range(70_000))), "中🙂" * 9000, " " * 50_000 + "!"], ids=["json", "wide", "spaces"]
)
def test_paging_through_a_giant_line_reaches_the_last_byte(text):
    assert "".join(pages(text, lines="1")) == text


def test_paging_goes_through_a_giant_line_among_short_ones():
    assert "".join(pages("a\n" + "x" * 20_000 + "\nz")) == "1: a" + "x" * 20_000 + "\nz"


def test_control_characters_are_spelled_out_and_still_bounded():
    assert "".join(pages("\x00\ud800\x1b[31m" * 2000)) == "\\x00\\ud800" * 2000


def test_a_page_obeys_the_callers_counter():
    reply = answer(Output(LOG), Query.parse({"ref": "abc"}), PageSize(tokens=200, count=len))
    assert len(reply) < 300


def test_the_title_mentions_images_and_a_cut():
    query = Query.parse({"ref": "abc"})
    assert answer(Output("", images=("data:,",)), query, PAGE) == "[ref=abc: no text; also holds 1 image]"
    assert "only its start and end were kept" in answer(Output("ends", whole=False), query, PAGE)
    assert "none of it was kept" in answer(Output("", whole=False), query, PAGE)


def test_grep_shows_context_and_merges_it():
    assert body(LOG, grep=r"line (1|3|5000)$", context=1) == [
        *("1: line 1", "2- line 2", "3: line 3", "4- line 4"),
        *("4999- line 4999", "5000: line 5000"),
    ]


def test_long_context_lines_are_shown_from_their_start():
    before, _, after = body("a" + "x" * 5000 + "\nneedle\nb" + "x" * 5000, grep="needle", context=1)
    assert (before[:5], before[-1], after[:5]) == ("1- ax", "…", "3- bx")


@pytest.mark.parametrize("context", [0, 2, 1000])
def test_paging_through_matches_gives_each_once(context):
    assert numbers(LOG, grep="00$", context=context) == list(range(100, 5001, 100))


@pytest.mark.parametrize("pattern", ["^", "$", "x*"])
def test_a_pattern_that_matches_nothing_wide_stays_within_the_lines(pattern):
    assert numbers(LOG, grep=pattern, lines="10-12") == [10, 11, 12]
    assert numbers("a\nb", grep=pattern) == [1, 2]


def test_grep_sees_the_text_as_it_is_shown():
    assert body("ok\r\n\x1b[31mERROR\x1b[0m: lost\r\n", grep="^ERROR: lost$", context=0) == ["2: ERROR: lost"]


def test_grep_in_a_giant_line_gives_an_offset_to_read_from():
    text = "x" * 300_000 + "needle" + "x" * 300_000
    (line,) = body(text, grep="needle")
    assert "needle" in line
    assert "needle" in ask(text, offset=int(re.match(r"1 \(offset (\d+)\)", line)[1]))


def test_every_match_in_a_giant_line_is_shown_whole():
    text = "".join(f"id={number:05}" + "." * (number % 37) for number in range(400))
    assert len(set(re.findall(r"id=\d{5}", "".join(pages(text, grep="id="))))) == 400


@pytest.mark.parametrize("at", [499_990, 499_997, 500_000, 1_200_000])
def test_a_match_is_found_wherever_it_lies_in_a_large_output(at):
    text = "x" * at + "needle" + "x" * 600_000
    assert "1 match" in ask(text, grep="needle")
    assert "no match" in ask(text, grep="nee$")


def test_no_match_suggests_ignoring_case():
    assert "no match for 'LINE'; start it with (?i)" in ask(LOG, grep="LINE")


def test_many_small_counted_repeats_are_fine():
    pattern = r"\d{4}-\d{2}-\d{2}T\d{2}:\d{2}:\d{2}\.\d{6} [0-9a-f]{40} .{10}"
    assert "1 match" in ask(f"2026-03-01T12:00:00.000001 {'a' * 40} 0123456789", grep=pattern)


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ("(", "not a valid"),
        ("*.py", "not a valid"),
        ("[z-a]", "not a valid"),
        (r"\9", "not a valid"),
        ("(" * 1000, "not a valid"),
        ("a{999999999}", "too large"),
        ("((a{1000}){1000}){1000}", "too large"),
        ("(a|aa)+$", "took too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_pattern_gets_short_advice(pattern, advice):
    with pytest.raises(BadQuery, match=advice) as raised:
        ask("a" * 200 + "!", grep=pattern)
    assert len(str(raised.value)) < 250


def test_matches_found_before_a_search_runs_out_of_time_are_kept():
    found, note = body("aa\n" + "a" * 200 + "!", grep="(a|aa)+$", context=0)
    assert found == "1: aa"
    assert "stopped at offset=3" in note


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("items[?id==`7`].name", '["user 7"]'),
        ("length(items)", "2000"),
        ("$.items[1].id", "1"),
        (".items[0].id", "0"),
        ("items[:2].{n: name}", '[{"n": "user 0"}, {"n": "user 1"}]'),
        ("join('+', sort_by(items, &id)[-2:].name)", '"user 1998+user 1999"'),
    ],
)
def test_a_json_query(query, expected):
    assert body(ITEMS, query=query) == [expected]


def test_a_query_reads_json_under_a_status_line_and_json_lines():
    assert body("Exit code 0, stderr: none\n" + ITEMS, query="items[5].id") == ["5"]
    assert body('{"id": 1}\r\n{"id": 2}\r\n\r\n', query="[].id") == ["[1, 2]"]


def test_a_large_selection_is_paged():
    assert json.loads("".join(pages(ITEMS, query="items[].[id, name]")))[-1] == [1999, "user 1999"]


def test_a_query_that_selects_nothing_says_how_to_look_around():
    assert "keys(@)" in ask(ITEMS, query="absent")


@pytest.mark.parametrize(
    ("text", "query", "advice"),
    [
        (LOG, "a", "not JSON"),
        (ITEMS[:-5], "a", "not JSON"),
        ("[" * 5000 + "]" * 5000, "@", "nested"),
        (ITEMS, "items[", "not usable"),
        (ITEMS, "nope(@)", "not usable"),
        (ITEMS, "abs(items)", r"abs\(\) takes number, not array"),
        (ITEMS, "items[::0]", "not usable"),
        (ITEMS, "items[?id>'a']", "not usable"),
        ("[1]", "|".join(["[@,@]"] * 50), "too much"),
        ("[1]", "|".join(["[@,@][]"] * 37), "too much"),
        ("[1]", "|".join(["{a:@,b:@}"] * 29), "too much"),
        (json.dumps(["x" * 10] * 50_000), "join(to_string(@), @)", "too much"),
        (json.dumps(['"' * 5000]), "|".join(["to_array(to_string(@))"] * 13), "too much"),
    ],
    ids=lambda value: value[:16],
)
def test_a_query_that_cannot_be_answered_gets_short_advice(text, query, advice):
    with pytest.raises(BadQuery, match=advice) as raised:
        ask(text, query=query)
    assert len(str(raised.value)) < 300


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"lines": "9000-9100"}, 'lines="1-5000"'),
        ({"lines": "20-10"}, 'lines="1-5000"'),
        ({"lines": "-50"}, "120-180"),
        ({"lines": "the end"}, "120-180"),
        ({"lines": [1, 2, 3]}, "120-180"),
        ({"lines": True}, "120-180"),
        ({"offset": 10**9}, "past the end"),
        ({"offset": 10**5000}, "offset"),
        ({"offset": -1}, "offset"),
        ({"context": "wide"}, "context"),
        ({"grep": ["a"]}, "grep"),
        ({"grep": "a" * 5000}, "grep"),
        ({"pattern": "a"}, "takes ref, search or grep"),
        ({"\ud800" * 5000: 1}, "Bad arguments"),
        ({"ref": None}, "give a ref to read"),
    ],
    ids=range(15),
)
def test_a_bad_argument_is_named(arguments, advice):
    with pytest.raises(BadQuery, match=advice) as raised:
        ask(LOG, **arguments)
    assert len(str(raised.value).encode()) < 600


@pytest.mark.parametrize("arguments", [None, 7, [], "", "{", "[" * 5000], ids=range(6))
def test_arguments_that_are_not_an_object_are_refused(arguments):
    with pytest.raises(BadQuery, match="Bad arguments"):
        Query.parse(arguments)


def test_arguments_may_be_json_text_with_blanks():
    typed = '{"ref": "abc", "lines": "", "grep": null, "query": "", "offset": "0", "context": 0}'
    assert Query.parse(typed) == Query(ref="abc", context=0)


def test_the_tool_definition_has_plain_types_that_every_provider_takes():
    schema = tool_definition()["input_schema"]
    assert schema["required"] == []
    assert {name: field["type"] for name, field in schema["properties"].items()} == {
        **dict.fromkeys(["ref", "search", "lines", "grep", "query", "pages"], "string"),
        "source": "boolean",
        **dict.fromkeys(["context", "offset"], "integer"),
    }


WRAPPED = "Exit code 0\n" + json.dumps({"note": "a\nb", "log": LOG.replace("line 700\n", '\x1b[1mERROR: "x"\r\n')})


def test_text_inside_json_has_the_same_line_numbers_in_previews_searches_and_pages():
    (found,) = body(WRAPPED, grep='^ERROR: "x"$', context=0)
    assert f"\n{found}\n" in excerpt(WRAPPED)
    assert body(WRAPPED, lines=found.partition(":")[0]) == [found]


def test_a_query_for_a_string_reads_it_as_text():
    assert numbers(WRAPPED, query="log") == list(range(1, 5001))
    assert "the same query" in ask(WRAPPED, query="log")
    assert body(WRAPPED, query="log", grep="ERROR", context=0) == ['700: ERROR: "x"']
    assert body(WRAPPED, query="note", lines=2) == ["2: b"]


def test_json_inside_json_and_json_lines_are_read_as_text_too():
    for text in (json.dumps({"content": [{"text": WRAPPED}]}), f"{json.dumps([LOG])}\n{json.dumps([WRAPPED])}"):
        assert "1 match" in ask(text, grep='^ERROR: "x"$')


def test_unicode_escapes_are_read_as_letters_only_in_json():
    value = {"東京 🙂": "\\u6771", "said": 'a "b"'}
    assert body(json.dumps(value), grep="東京 🙂") == [f"1: {json.dumps(value, ensure_ascii=False)}"]
    assert body('[INFO] "\\u6771"') == ['1: [INFO] "\\u6771"']
