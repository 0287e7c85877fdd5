import pytest

from stubble import Catalog, ContextOverflow, Conversation, InvalidRequest
from stubble.formats import FORMATS as SPELLINGS
from tests.catalog.agent import LOADS_LATE, Agent
from tests.catalog.material import SKILL, TOOLS, tool
from tests.fakes import Call, Reply
from tests.loop import FORMATS, dumped, lines_of

ROLLBACK = "AGENTS.md > Shop > Deployment > Rollback"
every_format = pytest.mark.parametrize("format", FORMATS)


@pytest.fixture
def agent(config, sources):
    return Agent(config, "anthropic", sources)


@every_format
@pytest.mark.parametrize("feed_back", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
def test_everything_arrives_when_needed_and_nothing_sent_changes(config, sources, format, feed_back, restarts):
    agent = Agent(config, format, sources | {"pinned": ["Safety", "getWeather"]}, feed_back=feed_back)
    pause = agent.restart if restarts else lambda: None
    assert agent.chat() == ["release-notes", "AGENTS.md > Shop > Safety"]
    own = ["search_tools", *["call_tool"] * (format not in LOADS_LATE), "load_skill"]
    assert agent.offered == ["Bash", "read_output", "getWeather", *own]
    assert "by audience" not in agent.sent
    assert agent.chat("How do I do a rollback?") == [ROLLBACK]
    pause()
    assert agent.chat("Tell me of that rollback again.") == agent.chat("Thanks!") == []
    agent.say("Now the other matter.")
    agent.use_own("search_tools", query="refund")
    pause()
    agent.use_found("refund_order", "Refunded.", id="17")
    assert "call_tool" not in dumped(agent.history[-2:])
    agent.use_own("load_skill", name="release-notes")
    pause()
    assert agent.chat() == ["release-notes"]
    assert agent.chat("Send Zürich the invoice.") == ["customer.md"]
    assert "by audience" in agent.sent
    assert "Unknown tool" not in agent.sent
    assert ("tool_reference" if format == "anthropic" else "money back") in agent.sent
    assert ('"name": "call_tool"' in agent.sent) == (format not in LOADS_LATE)
    assert all(request.tools == agent.offered and not request.dropped_thinking for request in agent.fake.requests)
    assert not [report for report in agent.reports if report.edits or report.warnings]


@every_format
def test_few_tools_are_all_sent_and_no_other_is_added(config, format):
    agent = Agent(config, format, {"tools": TOOLS[:2]})
    agent.chat()
    assert agent.offered == ["Bash", "read_output", "refund_order", "getWeather"]


@every_format
def test_a_request_may_carry_the_catalogs_tools_or_be_one_that_was_prepared(config, sources, format):
    agent = Agent(config, format, sources)
    request = agent.request()
    request.get("toolConfig", request)["tools"] += map(SPELLINGS[format].tool, TOOLS)
    prepared = agent.conversation.prepare(request, format).request
    assert prepared == agent.conversation.prepare(agent.request(), format).request
    assert prepared == agent.conversation.prepare(prepared, format).request


@every_format
def test_failed_and_parallel_results_are_answered(config, sources, format):
    agent = Agent(config, format, sources)
    calls = [Call("search_tools", {"query": "parcel"}), Call("Bash"), Call("load_skill", {"name": "nope"})]
    agent.parallel([*calls, Call("search_tools", {"query": "xylophone"})], ["?", "ok", "?", "?"])
    if format == "anthropic":
        agent.history[-1]["content"][0]["is_error"] = True
    assert agent.chat() == ["track_parcel"]
    assert agent.seen[1:3] == ["ok", "There is no skill 'nope'. The skills are: release-notes."]
    assert "No tool matches" in agent.seen[3]
    assert "is_error" not in agent.sent


@every_format
def test_servers_may_share_the_name_of_a_tool(config, format):
    written = [SPELLINGS[format].tool(each) for each in TOOLS]
    agent = Agent(config, format, {"tools": {"shop": written, "outlet": written[:1]}})
    agent.chat()
    assert "include those of: shop (63), outlet (1)." in agent.sent
    agent.say("Pay him.")
    agent.use_own("search_tools", query="refund_order")
    agent.use_found("outlet__refund_order", "Refunded.", id="17")
    assert {each.name for each in agent.reports[-1].injected} == {"shop__refund_order", "outlet__refund_order"}
    assert "outlet__refund_order" in dumped(agent.history[-2:])
    agent.chat()
    assert (agent.sent.count("include those of"), agent.edits) == (1, [])


def test_a_search_finds_every_tool_that_it_names(agent):
    wanted = [f"ledger_{n}" for n in range(1, 9)]
    agent.use_own("search_tools", query=f"select:{','.join(wanted)}")
    assert sorted(agent.chat()) == wanted


def test_a_bad_call_by_name_is_answered_and_a_good_one_is_the_loops(config, sources):
    agent = Agent(config, "openai-chat", sources)
    agent.use_own("call_tool", name="refund", arguments={})
    agent.use("call_tool", {"name": "refund_order", "arguments": '{"id": "1"}'}, "Refunded.")
    agent.chat()
    assert [text[:18] for text in agent.seen] == ["Nothing was called", "Refunded."]


def test_a_call_by_name_is_known_by_the_tool_that_ran(config, sources):
    agent = Agent(config.replace(exclude_tools=["track_parcel"]), "openai-chat", sources)
    agent.use_found("refund_order", lines_of(20_000, "refund"))
    agent.use_found("track_parcel", lines_of(20_000, "parcel"))
    agent.chat()
    assert agent.seen[0].startswith("[refund_order")
    assert agent.seen[1] == lines_of(20_000, "parcel")


def test_a_long_skill_is_not_offloaded(agent, sources):
    (sources["skills"][0] / "release-notes/SKILL.md").write_text(SKILL + lines_of(30_000))
    agent.use_own("load_skill", name="release-notes")
    agent.chat()
    assert lines_of(30_000) in agent.seen[0]


def test_changed_files_and_tools_never_change_what_was_sent(agent, sources):
    agent.chat("How do I do a rollback?")
    agent.use_own("search_tools", query="refund")
    agent.chat()
    sources["documents"][0].write_text("# Rollback\nPress the red button.")
    agent.sources = sources | {"tools": TOOLS[1:2]}
    agent.restart()
    assert agent.chat("And a rollback now?") == ["AGENTS.md > Rollback"]
    agent.sources = None
    agent.restart()
    assert agent.chat("Go on.") == []
    assert "make unship" in agent.sent
    assert not agent.edits


def test_a_retry_and_a_rewind_repeat_what_was_sent(agent, sources):
    agent.chat()
    agent.chat("What about parrots?")
    early = list(agent.history)
    agent.say("What about parrots?")
    first_try = agent.conversation.prepare(agent.request()).request
    (sources["memory"] / "pets.md").write_text("Parrots are not for sale.")
    assert agent.conversation.prepare(agent.request()).request["messages"] == first_try["messages"]
    agent.chat()
    assert agent.chat("What about parrots?") == ["pets.md"]
    agent.rewrite_history(early)
    assert agent.chat("Hello.") == []
    assert "not for sale" not in agent.sent
    assert agent.chat("Parrots, then?") == ["pets.md"]


@every_format
def test_a_sliding_window_keeps_what_it_can_and_gets_the_rest_again(config, sources, format):
    agent = Agent(config, format, sources | {"pinned": "Safety"})
    agent.thinks = False
    agent.use_own("search_tools", query="refund")
    agent.chat()
    start = len(agent.history)
    agent.chat("How do I do a rollback?")
    agent.say("Pay him.")
    agent.use_found("refund_order", "Refunded.", id="17")
    agent.chat()
    agent.rewrite_history(agent.history[start:])
    assert agent.chat("That rollback again?") == ["release-notes", "AGENTS.md > Shop > Safety"]
    assert agent.sent.count("make unship") == 1
    assert ("refund_order" if format in LOADS_LATE else "call_tool") in agent.offered
    agent.chat("Go on.")


@every_format
@pytest.mark.parametrize("feed_back", [False, True])
def test_an_entry_that_a_cut_took_comes_again(config, sources, format, feed_back):
    agent = Agent(config.replace(budget=8000), format, sources, feed_back=feed_back)
    agent.chat()
    agent.chat("How do I do a rollback?")
    while not agent.edits:
        agent.say("Say more.")
        agent.ask(lines_of(900, f"reply{len(agent.reports)}"))
    assert ("do a rollback?" in agent.sent, "make unship" in agent.sent) == (True, False)
    assert agent.chat("How do I do a rollback?") == [ROLLBACK]


def test_only_a_persons_words_are_matched(agent):
    agent.use("Bash", {"command": "git log"}, "Rollback of the database migrations")
    assert agent.ask("```bash\ngit log\n```").injected == ()
    assert agent.chat("<returncode>0</returncode>\n<output>\nRollback of the database migrations\n</output>") == []


def test_what_the_prompt_already_says_is_not_added(agent):
    agent.system += "### Rollback\nTo roll back a bad version, run `make unship`."
    assert ROLLBACK not in agent.chat("How do I do a rollback?")


def test_only_a_request_that_can_be_sent_is_recorded(config, sources):
    agent = Agent(config.replace(budget=8000), "anthropic", sources)
    agent.say("How do I do a rollback?")
    assert "make unship" in dumped(agent.conversation.dry_run(agent.request()).request)
    assert "make unship" not in dumped(agent.conversation.apply_decisions(agent.request()).request)
    with pytest.raises(ContextOverflow):
        agent.conversation.prepare(agent.request() | {"system": lines_of(20_000)})
    assert agent.conversation.log() == []
    agent.chat()
    assert "make unship" in dumped(agent.conversation.apply_decisions(agent.request()).request)
    assert f"added document '{ROLLBACK}': matched the message" in str(agent.reports[-1])
    assert [ROLLBACK in event.reason for event in agent.conversation.log()] == [False, True]


@pytest.mark.parametrize("format", ["anthropic", "bedrock"])
@pytest.mark.parametrize("mode", ["off", "shadow"])
def test_another_mode_keeps_what_went_in_and_adds_no_section(config, sources, format, mode):
    agent = Agent(config, format, sources)
    agent.chat("How do I do a rollback?")
    agent.config = config.replace(mode=mode)
    agent.restart()
    agent.say("Send Zürich the invoice.")
    agent.use_own("search_tools", query="refund")
    agent.use_found("refund_order", "Refunded.")
    agent.config = config
    agent.restart()
    agent.chat()
    assert "francs" not in agent.sent
    assert not any(request.dropped_thinking for request in agent.fake.requests)


@pytest.mark.parametrize(("thinking", "is_searched"), [("drop", True), ("strip", True), ("preserve", False)])
def test_turning_on_in_mid_conversation_stays_valid(config, sources, thinking, is_searched):
    agent = Agent(config.replace(mode="off"), "anthropic", sources)
    agent.use("refund_order", {}, "Refunded.")
    agent.chat()
    assert (len(agent.offered), "reference_material" in agent.sent) == (2 + len(TOOLS), False)
    agent.config = config.replace(thinking=thinking)
    agent.restart()
    assert ROLLBACK in agent.chat("How do I do a rollback?")
    agent.chat("Go on.")
    assert ("search_tools" in agent.offered) == is_searched == bool(agent.edits)
    assert "refund_order" in agent.offered


def test_a_conversation_that_is_held_out_still_has_its_catalog(config, sources):
    agent = Agent(config.replace(holdout=1), "anthropic", sources)
    agent.chat("How do I do a rollback?")
    agent.chat("Go on.")
    assert (agent.conversation.mode, agent.sent.count("make unship")) == ("shadow", 1)


@pytest.mark.parametrize("only_tools", [False, True])
def test_a_fork_sends_its_parents_prefix(config, sources, only_tools):
    sources = {"tools": TOOLS} if only_tools else sources
    agent = Agent(config, "anthropic", sources)
    agent.chat("How do I do a rollback?")
    agent.conversation = Conversation("fork", config, parent="loop", catalog=Catalog(**sources))
    assert agent.chat("That rollback again?") == []
    assert (agent.reports[-1].warnings, agent.edits) == ((), [])


def test_a_history_that_the_provider_holds(config, sources, responses_api):
    conversation, previous = Conversation("held", config, catalog=Catalog(**sources)), {}

    def ask(items, reply="Done."):
        responses_api.script = [reply]
        prepared = conversation.prepare({"model": responses_api.model, "input": items, **previous}, "openai-responses")
        conversation.observe(response := responses_api.send(prepared.request))
        previous["previous_response_id"] = response["id"]
        return [each.name for each in prepared.report.injected]

    assert ask("Rollback?") == ["release-notes", ROLLBACK]
    assert ask("Rollback?", Reply(calls=[Call("search_tools", {"query": "parcel"}, "c1")])) == []
    assert ask([{"type": "function_call_output", "call_id": "c1", "output": ""}]) == ["track_parcel"]
    assert responses_api.requests[-1].body["input"][-1]["type"] == "additional_tools"


def test_deferred_loading_can_be_turned_off_and_a_forced_tool_is_sent(config, sources):
    forced = {"type": "function", "function": {"name": "track_parcel"}}
    agent = Agent(config, "openai-chat", sources, tool_choice=forced)
    agent.chat()
    assert "track_parcel" in agent.offered
    agent = Agent(config.replace(directory=config.directory / "2"), "anthropic", sources | {"deferred_loading": False})
    agent.chat()
    assert "call_tool" in agent.offered
    assert "defer_loading" not in dumped(agent.prepared.request)


def test_a_tool_with_the_name_of_one_of_stubbles_is_refused(agent):
    with pytest.raises(InvalidRequest, match="'load_skill'"):
        agent.conversation.prepare(agent.request() | {"tools": [tool("load_skill", "Mine.")]})
