from dataclasses import replace

import pytest

from stubble import Config
from stubble.replay import Call, ReplayError, Stubble, Totals, WholeHistory, compare, simulate, write_script
from stubble.replay.rereads import find_needs
from tests.media import pdf_of
from tests.replay.recordings import MODELS, agent_run, edit_of, reads, script_of, source_file, source_line, text_run
from tests.stubble.test_formats_content import document_part

EAGER = {"budget": 30_000, "clear_at_least": 0.2, "spare": 0}


def replayed(transcript, **settings):
    config = Config(**settings)
    script = script_of(transcript, config)
    return compare(script, Stubble(script.transcript, config))


@pytest.mark.parametrize("format", MODELS)
def test_masking_holds_a_long_run_within_its_budget(format):
    comparison = replayed(agent_run(reads(40), format), **EAGER)
    plain, ours = comparison.without_stubble, comparison.with_stubble
    assert (plain.history_edits, plain.rereads, plain.masked) == (0, 0, 0)
    assert ours.peak_prompt <= 30_000 < plain.peak_prompt
    assert 0 < ours.history_edits < ours.masked
    assert ours.cache_read_tokens > ours.cache_write_tokens


@pytest.mark.parametrize("format", MODELS)
def test_quoting_masked_text_costs_one_round_trip_and_then_it_is_at_hand(format):
    quoting = replayed(agent_run([*reads(40), edit_of(0, 30), edit_of(0, 31)], format), **EAGER)
    assert [step.reread for step in quoting.stubble_steps[-4:]] == [True, False, False, False]
    assert (quoting.with_stubble.rereads, quoting.with_stubble.calls, quoting.without_stubble.rereads) == (1, 43, 0)
    assert quoting.stubble_steps[-4].bill.dollars > 0


@pytest.mark.parametrize(("line", "rereads"), [(1, 0), (500, 1)])
def test_only_the_part_that_a_preview_leaves_out_is_read_again(line, rereads):
    totals = replayed(agent_run([*reads(1, lines=1000), edit_of(0, line)])).with_stubble
    assert (totals.offloaded, totals.history_edits, totals.rereads) == (1, 0, rereads)


@pytest.mark.parametrize("settings", [{"mode": "shadow"}, {"mode": "off"}, {"holdout": 1}])
def test_a_replay_shows_stubble_at_work_whatever_mode_the_user_has(settings):
    assert replayed(agent_run(reads(1, lines=1000)), **settings).with_stubble.offloaded == 1


def test_a_need_is_found_through_grep_and_patch_prefixes_and_never_in_new_text():
    grep = ("Grep", {"pattern": "total"}, f"src/deep/module_name.py:12:    {source_line(1, 12)}")
    patch = f"*** Update File: src/deep/module_name.py\n-    {source_line(1, 12)}\n+    {source_line(2, 99)}"
    needs = find_needs(agent_run([grep, ("apply_patch", {"input": patch}, "ok")]))
    assert {need.quote for need in needs[1]} == {source_line(1, 12), "src/deep/module_name.py"}


def test_a_command_written_in_the_reply_has_needs_too():
    needs = find_needs(text_run([("cat m1.py", source_file(1)), (f"patch <<END\n-{source_line(1, 12)}\nEND", "ok")]))
    assert [need.quote for need in needs[1]] == [source_line(1, 12)]


def test_text_observations_are_masked_and_quoting_one_costs_a_round_trip():
    looks = [(f"cat m{file}.py", source_file(file)) for file in range(40)]
    comparison = replayed(text_run([*looks, (f"patch <<END\n-{source_line(0, 30)}\nEND", "ok")]), **EAGER)
    ours = comparison.with_stubble
    assert (ours.masked > 0, ours.rereads) == (True, 1)
    assert ours.peak_prompt <= 30_000 < comparison.without_stubble.peak_prompt


def test_lines_that_point_to_an_earlier_copy_are_not_read_again():
    comparison = replayed(agent_run([*reads(1), ("Bash", {"command": "ls"}, "m0.py"), *reads(1), edit_of(0, 30)]))
    assert comparison.with_stubble.peak_prompt < comparison.without_stubble.peak_prompt
    assert comparison.with_stubble.rereads == 0


class ClearingTheSecondResult(WholeHistory):
    def prepare(self, request, now):
        messages = list(request["messages"])
        if len(messages) > 10:
            messages[4] = {"role": "user", "content": [{**messages[4]["content"][0], "content": "Cleared."}]}
        return super().prepare({**request, "messages": messages}, now)


@pytest.mark.parametrize(("model", "dropped"), [("claude-opus-5-6", 3), ("claude-opus-5", 0)])
def test_an_edit_drops_the_bound_thinking_after_it_whoever_makes_it(model, dropped):
    def last_prompt(words):
        run = agent_run(reads(8))
        for number, call in enumerate(run.calls[:-1]):
            call.reply[0]["content"].insert(0, {"type": "thinking", "thinking": "hm" + words, "signature": f"{number}"})
        return simulate(script_of(run, model=model), ClearingTheSecondResult())[-1].bill.prompt

    tokens_of_each = 1000 * script_of(agent_run([]), model=model).facts[model].tokens_per_o200k
    assert round((last_prompt(" and" * 1000) - last_prompt("")) / tokens_of_each) == 8 - dropped


def test_the_agents_own_compaction_is_not_an_edit():
    run = agent_run(reads(5))
    summary = Call(99, [{"role": "user", "content": "Summary."}], run.calls[-1].reply, "claude-opus-5-6", restarts=True)
    comparison = replayed(replace(run, calls=[*run.calls, summary]))
    assert comparison.plain_steps[-1].bill.prompt < 50
    assert (comparison.without_stubble.history_edits, comparison.with_stubble.history_edits) == (0, 0)


def test_pauses_lose_the_five_minute_cache_but_not_the_hour():
    script = script_of(agent_run(reads(10), gap=400))
    short, long = (Totals.of(simulate(script, WholeHistory(ttl)), script.budget) for ttl in ("5m", "1h"))
    assert short.cache_read_tokens == 0
    assert long.input_cost_usd < short.input_cost_usd


@pytest.mark.parametrize("format", MODELS)
def test_the_first_recorded_size_stands_in_for_what_was_not_recorded(format):
    run = agent_run(reads(2), format)
    run.calls[1].recorded_prompt = 25_000
    assert replayed(run).plain_steps[1].bill.prompt == pytest.approx(25_000, rel=0.01)


def test_a_request_that_cannot_fit_keeps_the_earlier_edits():
    run = agent_run(reads(1, lines=3000) + reads(2))
    run.calls[-1].added.append({"role": "user", "content": source_file(9, lines=3000)})
    comparison = replayed(run, budget=20_000)
    last = comparison.stubble_steps[-1]
    assert (last.overflowed, last.edited) == (True, False)
    assert last.bill.prompt < 0.6 * comparison.plain_steps[-1].bill.prompt


def test_a_pdf_is_billed_by_its_pages():
    def tokens(pages):
        run = agent_run(reads(1))
        run.calls[0].added.append({"role": "user", "content": [document_part("anthropic", pdf_of(pages))]})
        return replayed(run).plain_steps[0].bill.prompt

    assert tokens(40) == pytest.approx(10 * tokens(4), rel=0.05)


def test_a_request_that_cannot_fit_is_counted_and_billed():
    run = agent_run(reads(2))
    run.calls[0].recorded_prompt = 25_000
    comparison = replayed(run, budget=10_000)
    assert (comparison.with_stubble.overflows, comparison.with_stubble.over_budget) == (3, 3)
    assert comparison.with_stubble.input_cost_usd >= comparison.without_stubble.input_cost_usd


def test_a_recorded_model_with_no_price_is_replaced_with_a_warning():
    run, warnings = agent_run([]), []
    run.calls[0].model = "claude-unheard-of"
    assert list(write_script(run, Config(), warnings.append).facts) == ["claude-opus-5-6"]
    assert "claude-unheard-of has no price" in warnings[0]


@pytest.mark.parametrize(("model", "message"), [("claude-unheard-of", "no price"), ("gpt-5.5", "anthropic format")])
def test_a_chosen_model_that_cannot_be_billed_is_refused(model, message):
    with pytest.raises(ReplayError, match=message):
        script_of(agent_run([]), model=model)
