import pytest

from stubble import Catalog
from tests.catalog.material import TOOLS, tool


def found(catalog, query, limit=5):
    return [entry.name for entry in catalog.search(query, limit)]


def close_headings(catalog, message):
    return [match.entry.titles[-1] for match in catalog.matches(message, ["document", "memory"], close=True)]


@pytest.mark.parametrize(
    ("query", "description"),
    [
        ("किताबें", "नई किताब खोजें"),
        ("배송을", "배송 상태 확인"),
        ("책을", "책 찾기"),
        ("怎么退款", "订单退款需要三天"),
        ("猫", "给猫拍照"),
        ("ファイル", "ﾌｧｲﾙを開く"),
        ("อากาศ", "พยากรณ์อากาศวันนี้"),
        ("заказы", "Отмена заказа"),
        ("ΚΑΙΡΟΣ", "καιρός αύριο"),
        ("الطقس", "طقس اليوم"),
        ("חשבונית", "שליחת חשבונית"),
        ("zurich", "Trams in Zu\u0308rich"),
        ("pdf", "Opens the PDFViewer"),
    ],
)
def test_words_in_any_script_match(query, description):
    others = [tool(f"other_{n}", text) for n, text in enumerate(["मौसम बताएँ", "날씨 알림", "周五不要部署", "Погода"])]
    assert found(Catalog(tools=[*others, tool("wanted", description)]), query) == ["wanted"]


@pytest.mark.parametrize("query", ["Use `Ledger_1`, then track_parcel.", "用ledger_1和track_parcel"])
def test_tools_that_a_query_names_come_first_whatever_the_matcher_says(query):
    catalog = Catalog(tools=TOOLS, matcher=lambda _, entries: [entry.name == "getWeather" for entry in entries])
    assert found(catalog, query) == ["track_parcel", "ledger_1", "getWeather"]


def test_a_name_that_is_a_plain_word_is_found_but_not_put_first():
    catalog = Catalog(tools=[*TOOLS, tool("about", "Shows the version.")])
    assert found(catalog, "about the accounts", 2) == ["ledger_0", "about"]
    assert found(catalog, "about") == ["about"]


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Thanks, go on!",
        "What is the tallest mountain in the world? Give a number.",
        "Can you make it run a step further?",
        "Yes, thank you. Put the flight to Oslo on my card, and book me a window seat.",
    ],
)
def test_small_talk_and_a_chance_word_are_no_close_match(sources, message):
    assert close_headings(Catalog(**sources), message) == []


def test_a_long_message_brings_the_section_whose_heading_it_holds(sources):
    log = " ".join(f"worker{n} exited" for n in range(200))
    assert close_headings(Catalog(**sources), f"{log}\nWe need a rollback.") == ["Rollback"]
    assert close_headings(Catalog(**sources), f"{log}\nWe need weekdays.") == []


@pytest.mark.parametrize(
    ("guide", "on_topic", "off_topic"),
    [
        (
            "# A\nDie Ware ist nicht mit der Post zu senden, und die Rechnung ist auch nicht dabei.",
            "Wo ist die Rechnung?",
            "Ist der Mond auch nicht rund, und die Sonne?",
        ),
        ("# A\n返金には三日かかります。", "返金はいつですか", "雨が降ります"),
    ],
)
def test_the_grammar_of_another_language_is_no_close_match(tmp_path, guide, on_topic, off_topic):
    (tmp_path / "a.md").write_text(guide, encoding="utf-8")
    catalog = Catalog(documents=tmp_path)
    assert (close_headings(catalog, on_topic), close_headings(catalog, off_topic)) == (["A"], [])
