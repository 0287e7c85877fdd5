"""What every host must do. Each host's test file has a subclass that drives it, beside the host's own cases."""

import json
import re
import threading
from typing import NamedTuple

import pytest

from offload.former_tool import FORMER_DESCRIPTION
from stubble.formats.refusals import refusal
from stubble.stores import store_of
from tests.fakes import Call, Reply
from tests.integrations import framework_plays as plays
from tests.integrations.framework_plays import BUDGET, NEEDLE, calling, read_file
from tests.integrations.sdk_scripts import Reports, ref_in


class Run(NamedTuple):
    """The model's last words, and the history as the host keeps it."""

    answer: str
    history: object


class Contract:
    """A way is one of the host's means to call a model, such as a stream. A test that names none uses the first."""

    integration: type
    apis: tuple[str, ...]  # The fixtures of the fakes that the host can talk to.
    sync_ways: tuple = ()
    async_ways: tuple = ()
    retries = True

    def drive(self, stubble, api, way, name) -> Run:
        """Says "Go." and runs the tools of `framework_plays` until the model is done. `name` may be None."""
        raise NotImplementedError

    def drive_without_stubble(self, stubble, api):
        """The same run with the same tools, of which `stubble` supplies only `read_output`."""
        raise NotImplementedError

    def check_usage_observed(self, api, reports, way):
        earlier = [sent for sent, id_ in zip(api.requests[:-1], reports.ids, strict=False) if id_ == reports.ids[-1]]
        read, total = sum(sent.cache_read for sent in earlier), sum(sent.tokens for sent in earlier)
        assert reports.last.cache_hit_rate == pytest.approx(read / total)

    def pytest_generate_tests(self, metafunc):
        if "api" in metafunc.fixturenames:
            metafunc.parametrize("api", self.apis, indirect=True)
        if "way" in metafunc.fixturenames:
            metafunc.parametrize("way", self.sync_ways + self.async_ways)

    @pytest.fixture
    def api(self, request):
        return request.getfixturevalue(request.param)

    @pytest.fixture
    def first_api(self, request):
        return request.getfixturevalue(self.apis[0])

    @pytest.fixture
    def make(self):
        return self.integration

    def run(self, stubble, api, way=None, name=None):
        return self.drive(stubble, api, way or (self.sync_ways + self.async_ways)[0], name)

    def test_a_huge_result_is_offloaded_and_read_back(self, make, config, api, way):
        api.script, reports, threads = plays.reads_back, Reports(), set()

        def clock():  # Read by each step that prepares a request or links a response.
            threads.add(threading.current_thread())
            return api.clock()

        answer, history = self.run(make(config, on_report=reports, clock=clock), api, way)

        plays.check_read_back(api)
        assert answer == "Done."
        assert read_file("huge.log").replace("\n", "\\n") in str(history)
        assert len(reports) == 3
        self.check_usage_observed(api, reports, way)
        assert len({sent.body.get("prompt_cache_key") for sent in api.requests}) == 1
        if api.format == "anthropic":
            assert api.requests[2].cache_read == api.requests[1].tokens
        if way in self.async_ways:  # The event loop runs in this thread, and must not wait for the store.
            assert threads
            assert threading.current_thread() not in threads

    @pytest.mark.parametrize(
        ("script", "check", "edit"),
        [
            pytest.param(plays.reading_files, plays.check_masked, "mask", id="results are masked"),
            pytest.param(plays.writing_files, plays.check_arguments_masked, "mask", id="arguments are masked"),
            pytest.param(plays.talking, plays.check_trimmed, "trim", id="messages are trimmed"),
        ],
    )
    def test_a_long_run_stays_in_its_budget_and_cached(self, make, config, api, script, check, edit):
        api.script, reports = script(), Reports()

        history = self.run(make(config.replace(budget=BUDGET), on_report=reports), api).history

        check(api)
        assert reports.edits == {edit}
        for ours in ("ref=", "cache_control", "prompt_cache_breakpoint", "cache-point"):
            assert ours not in str(history)

    def test_a_prompt_that_was_too_long_is_masked_and_sent_again(self, make, config, api, way):
        self._overflow(make(config), api, way, plays.reading_files(), window=12_000)
        assert "b10.txt" in api.requests[-1].results[-1]

    def test_a_prompt_that_was_too_long_is_trimmed_and_sent_again(self, make, config, first_api):
        self._overflow(make(config), first_api, None, plays.talking(), window=BUDGET)

    def _overflow(self, stubble, api, way, script, window):
        if not self.retries:
            pytest.skip("This host cannot send a request again.")
        api.script, api.window = script, window
        assert self.run(stubble, api, way).answer == "Done."
        assert api.rejections
        assert all(refusal(str(rejection.body)) for rejection in api.rejections)
        if api.format == "anthropic":  # Its refusal gives the size of the window, so one is enough.
            assert len(api.rejections) == 1

    @pytest.mark.parametrize(("owner", "other"), [("ann", "bob"), (None, None)])
    def test_another_conversation_cannot_read_an_output(self, make, config, first_api, owner, other):
        stubble = make(config)
        first_api.script = plays.reads_back
        self.run(stubble, first_api, name=owner)
        ref = ref_in(first_api.requests[-1].results[0])
        first_api.script = [calling("read_output", ref=ref, grep="vault")]

        self.run(stubble, first_api, name=other)

        (answer,) = first_api.requests[-1].results
        assert ref in answer
        assert NEEDLE not in answer

    @pytest.mark.parametrize("mode", ["shadow", "off"])
    def test_shadow_and_off_change_nothing(self, make, config, api, mode):
        def sent_by(run):
            api.requests.clear()
            paths = ["huge.log", *(f"{number}.txt" for number in range(4))]  # One to offload, and enough to mask.
            api.script = [Reply(calls=[Call("read_file", {"path": path}, id=f"call_{path[0]}")]) for path in paths]
            run(stubble, api)
            return [(_without_made_up_ids(sent.body), sent.betas) for sent in api.requests]

        stubble = make(config.replace(budget=BUDGET, mode=mode))
        sent = sent_by(self.run)

        assert len(sent) == 6
        assert sent == sent_by(self.drive_without_stubble)

    def test_a_conversation_from_before_the_upgrade_keeps_its_tool(self, make, config, api):
        # This is how versions 0.1 and 0.2 left a state: without the field that says it is newer.
        store_of(config, "old").transact(lambda shelf, epoch: shelf.set("state", b"{}"))
        stubble, sent = make(config), {}
        for name in ("old", "new"):
            api.script = plays.reads_back
            self.run(stubble, api, name=name)
            sent[name] = [
                json.dumps(request.body.get("toolConfig", request.body)["tools"]) for request in api.requests[-3:]
            ]
        assert all(FORMER_DESCRIPTION in tools and '"search"' not in tools for tools in sent["old"])
        assert all('"search"' in tools for tools in sent["new"])

    def test_each_request_is_reported_under_the_conversations_name(self, make, config, first_api):
        first_api.script, reports = plays.reads_back, Reports()

        self.run(make(config, on_report=reports), first_api, name="one")

        assert reports.ids == ["one"] * 3


def _without_made_up_ids(body):
    return re.sub(r"_\d{6}\b", "", json.dumps(body, sort_keys=True))
