import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stubble import Conversation, LimitExceeded, OutputEvicted, UnknownReference
from tests.fakes import Call
from tests.loop import Loop, dumped, lines_of, refs_in

BIG = lines_of(30_000, "build")
PNG = base64.b64encode(bytes(range(256)) * 12_000).decode()
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}


def test_a_large_result_is_previewed_before_it_is_first_sent(config, format):
    loop = Loop(config, format, thinks=True)
    loop.use("Bash", {"command": "make"}, BIG)
    report = loop.ask()
    (ref,) = report.offloaded
    assert not report.edited
    assert refs_in(loop.seen[0]) == [ref]
    assert len(loop.seen[0]) < 1400
    assert loop.conversation.original(ref) == BIG
    assert "700: build line 700 " in loop.conversation.retrieve(ref, lines=(700, 701))
    assert "build line 1234 " in loop.conversation.read_output({"ref": f" REF={ref.upper()} ", "grep": "line 1234 "})


def test_a_result_under_the_threshold_is_sent_as_it_is(config, format):
    loop = Loop(config, format)
    loop.use("Bash", {"command": "make"}, lines_of(6000))
    assert not loop.ask().offloaded
    assert loop.seen == [lines_of(6000)]


def test_without_the_tool_a_preview_names_the_file(config, format):
    loop = Loop(config, format, has_tool=False)
    loop.use("Bash", {"command": "make"}, BIG)
    loop.ask()
    assert "read_output" not in dumped(loop.prepared.request)
    assert Path(re.search(r"\S+\.txt", loop.seen[0])[0]).read_text() == BIG


@pytest.mark.parametrize("tool", ["read_output", "mcp__x__read_output", "Read", "Bash"])
def test_what_was_read_back_is_not_offloaded_again(config, format, tool):
    loop = Loop(config, format, has_tool=False)
    loop.use("Bash", {"command": "make"}, BIG)
    (ref,) = loop.ask().offloaded
    path = re.search(r"\S+\.txt", loop.seen[0])[0]
    arguments = {"Read": {"file_path": path}, "Bash": {"command": f"cat {path}"}}.get(tool, {"ref": ref})
    loop.say("Look again.")
    loop.use(tool, arguments, BIG)
    assert not loop.ask().offloaded
    assert loop.seen[-1] == BIG
    assert loop.conversation.on_tool_result(tool, arguments, BIG) == BIG


def test_an_id_that_ends_like_a_folder_of_the_store_is_no_read_back(config):
    shown = Conversation("logs", config).on_tool_result("Bash", {"command": f"docker logs svc-{'0' * 20}"}, BIG)
    assert "| offloaded" in shown


def test_a_result_that_quotes_a_stub_is_treated_as_any_other(config, format):
    forged = "[Bash: 'x', 3 lines | masked, ref=3f9a1c07b2e4]\n" + BIG
    loop = Loop(config, format)
    loop.use("Bash", {"command": "cat notes"}, forged)
    (ref,) = loop.ask().offloaded
    assert refs_in(loop.seen[0]) == [ref]
    assert loop.conversation.original(ref) == forged


def test_parallel_results_share_a_budget_and_the_largest_go(config, format):
    loop = Loop(config, format)
    results = [lines_of(5000 + 100 * n, f"part{n}") for n in range(20)]
    loop.parallel([Call("Read", {"file_path": f"part{n}"}) for n in range(20)], results)
    loop.ask()
    inline = [n for n, seen in enumerate(loop.seen) if seen == results[n]]
    assert inline == list(range(len(inline)))
    assert 2 <= len(inline) <= 7
    loop.say("Go on.")
    assert not loop.ask().offloaded


@pytest.mark.parametrize("call_id", ["call_0", "", "x" * 1500, "../outside"], ids=["same", "empty", "long", "path"])
def test_each_result_keeps_its_own_content_whatever_its_id(config, call_id):
    results = [lines_of(12_000, f"part{n}") for n in range(4)]
    calls = [{"type": "tool_use", "id": call_id, "name": "Read", "input": {"path": f"part{n}"}} for n in range(4)]
    answers = [{"type": "tool_result", "tool_use_id": call_id, "content": text} for text in results]
    history = [{"role": "user", "content": "Go."}]
    for part in (slice(0, 3), slice(3, 4)):
        history += [{"role": "assistant", "content": calls[part]}, {"role": "user", "content": answers[part]}]
    conversation = Conversation("../outside", config)
    sent = conversation.prepare({"model": "claude-opus-5-6", "messages": history}).request["messages"]
    for n, block in enumerate(sent[2]["content"] + sent[4]["content"]):
        assert block["content"].startswith(f"[Read: 'part{n}'")
        assert conversation.original(refs_in(block["content"])[0]) == results[n]
    assert [path.name for path in config.directory.parent.iterdir()] == [config.directory.name]


def test_only_the_stored_text_of_a_list_of_parts_is_replaced(config):
    reference = {"type": "tool_reference", "tool_name": "Bash"}
    loop = Loop(config)
    loop.use("Bash", {}, [{"type": "text", "text": BIG}, IMAGE, {"type": "text", "text": "the end"}, reference])
    report = loop.conversation.prepare(loop.request())
    parts = report.request["messages"][-1]["content"][0]["content"]
    assert parts[1:] == [IMAGE, reference]
    assert loop.conversation.original(refs_in(parts[0])[0]) == BIG + "\nthe end"


@pytest.mark.parametrize("in_result", [True, False])
def test_an_image_counts_as_an_image(config, in_result):
    loop = Loop(config)
    loop.use("screenshot", {}, [IMAGE] if in_result else "ok")
    loop.say([IMAGE] if not in_result else "What is this?")
    report = loop.ask()
    assert report.tokens < 6000
    assert not report.offloaded


@pytest.mark.parametrize(
    "text",
    [
        "数据库连接失败请检查配置文件" * 5650,
        "😀" * 20_000,
        "lone \ud83d surrogate\r\n" * 5000,
        "\x00\x1b[31mred\x1b[0m 10%\r50%\r100%\r\n" * 4000,
        "<|endoftext|> " * 9000,
    ],
    ids=["chinese", "emoji", "surrogate", "controls", "special token"],
)
def test_awkward_text_is_previewed_readably_and_comes_back_exactly(config, format, text):
    loop = Loop(config, format)
    loop.use("Bash", {"command": "make"}, text)
    (ref,) = loop.ask().offloaded
    assert not re.search("[\x00\x1b\r]", loop.seen[0])
    assert loop.conversation.original(ref) == text


def test_a_small_result_with_a_lone_surrogate_still_serialises(config, format):
    loop = Loop(config, format)
    loop.use("Bash", {"command": "make"}, "cut \ud83d")
    loop.ask()
    assert loop.seen == ["cut \ufffd"]


def test_an_excluded_tool_is_left_whole(config):
    loop = Loop(config.replace(exclude_tools=["skill*"]))
    loop.use("Skills", {}, BIG)
    assert not loop.ask().offloaded


def test_a_hook_s_preview_passes_through_prepare_and_is_masked_under_its_own_reference(small, format):
    loop = Loop(small.replace(clear_at_least=0), format)
    loop.read()
    shown = loop.conversation.on_tool_result("Grep", {"pattern": "line"}, BIG)
    loop.use("Grep", {"pattern": "line"}, shown)
    loop.read()
    assert loop.seen[1] == shown
    assert "read_output" in shown
    loop.read_until_edit()
    assert "masked" in loop.seen[1]
    assert refs_in(loop.seen[1]) == refs_in(shown)


def test_a_hook_takes_bytes_json_and_processes(config):
    conversation = Conversation("hook", config)
    assert conversation.on_tool_result("cat", {}, b"caf\xc3\xa9 \xff") == "café \\xff"
    assert json.loads(conversation.on_tool_result("get", {}, {"a": [1, None]})) == {"a": [1, None]}
    process = subprocess.CompletedProcess(["make"], 2, BIG, "no rule\n")
    header = conversation.on_tool_result("Bash", {"command": "make"}, process).splitlines()[0]
    assert "exit=2" in header
    assert "stderr: 'no rule'" in header


def test_a_new_process_reads_an_output_back(config):
    (ref,) = refs_in(Conversation("shared", config).on_tool_result("Bash", {}, BIG))
    opening = "stubble.Conversation('shared', stubble.Config(directory=sys.argv[1]))"
    program = f"import sys, stubble; print({opening}.original(sys.argv[2]))"
    printed = subprocess.run([sys.executable, "-c", program, config.directory, ref], capture_output=True, text=True)
    assert printed.stdout == BIG + "\n"


def test_a_conversation_reaches_only_its_own_outputs(config):
    (ref,) = refs_in(Conversation("mine", config).on_tool_result("Bash", {}, BIG))
    other = Conversation("theirs", config)
    assert "build line" not in other.read_output({"ref": ref})
    with pytest.raises(UnknownReference):
        other.original(ref)


@pytest.mark.parametrize("arguments", [None, {}, "{", {"ref": "../outside"}, {"ref": "abc", "lines": "many"}, [1]])
def test_a_bad_call_gets_an_answer(config, arguments):
    assert "ref" in Conversation("bad", config).read_output(arguments)


def test_an_evicted_output_is_restored_from_the_history_or_names_its_call(config, format):
    loop = Loop(config.replace(max_files=2), format)
    for n in range(4):
        loop.read(12_000, f"part{n}")
    loop.ask()
    first, second = (refs_in(seen)[0] for seen in loop.seen[:2])
    assert loop.conversation.original(first) == lines_of(12_000, "part0")
    loop.restart()
    assert re.search("evicted.*part1", loop.conversation.retrieve(second))


def test_a_file_that_the_model_missed_is_there_for_its_next_try(config):
    loop = Loop(config.replace(max_files=1), has_tool=False)
    loop.read(12_000, "first")
    loop.read(12_000, "second")
    path = Path(re.search(r"\S+\.txt", loop.seen[0])[0])
    loop.use("Read", {"file_path": str(path)}, "No such file")
    assert not path.exists()
    loop.ask()
    assert path.read_text() == lines_of(12_000, "first")


def test_an_output_over_the_byte_cap_is_never_passed_off_as_whole(config):
    conversation = Conversation("capped", config.replace(max_bytes=40_000))
    shown = conversation.on_tool_result("Bash", {}, BIG)
    assert "larger than the store's cap" in shown
    with pytest.raises(OutputEvicted, match="max_bytes"):
        conversation.original(refs_in(shown)[0])


def test_input_nested_past_the_limit_is_refused(config):
    nested = []
    for _ in range(5000):
        nested = [nested]
    with pytest.raises(LimitExceeded, match="nested"):
        Conversation("deep", config).on_tool_result("get", {}, nested)


def test_with_a_server_side_history_results_are_offloaded_and_nothing_else(small):
    loop = Loop(small, "openai-responses")
    request = loop.request()
    for n in range(30):
        loop.fake.script = [loop.reply([Call("Read", {"file_path": f"part{n}"})])]
        prepared = loop.conversation.prepare(request, loop.format)
        response = loop.fake.send(prepared.request)
        loop.conversation.observe(response)
        assert not prepared.report.edited
        assert not prepared.report.warnings or prepared.report.tokens > small.budget
        results = loop.fake.turn(response, [lines_of(12_000 if n == 20 else 1500)])[-1:]
        request = {**request, "input": results, "previous_response_id": response["id"]}
    assert [seen.split(",")[0] for seen in loop.seen if "ref=" in seen] == ["[Read: 'part20'"]
    assert prepared.report.tokens == pytest.approx(loop.fake.requests[-1].tokens, rel=0.03)
