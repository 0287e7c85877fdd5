"""A wrong usage figure, or one refusal, must not spoil the rest of a conversation."""

import pytest

from stubble import Config
from tests.fakes import Rejected
from tests.host import Host
from tests.loop import SYSTEM, count_markers, lines_of

NO_FIGURES = "Input is too long for requested model."


def work(host, calls, tokens=300):
    return [host.read(tokens) for _ in range(calls)]


def assert_is_back_to_normal(host):
    """The estimate is close, and an ordinary result is sent whole."""
    host.read(1500, "ordinary")
    assert host.read(10).tokens == pytest.approx(host.tokens, rel=0.25)
    assert host.seen[-1] == lines_of(1500, "ordinary")


@pytest.mark.parametrize("factor", [0.25, 60])
@pytest.mark.parametrize("calls_before", [0, 4])
def test_one_wrong_figure_counts_as_none(factor, calls_before):
    def estimates(factor):
        host = Host(Config(budget=20_000))
        work(host, calls_before, 600)
        host.misreports = [factor]
        host.read(300)
        host.restart()
        return [report.tokens for report in work(host, 2)]

    assert estimates(factor) == estimates(0)


@pytest.mark.parametrize("factor", [0.25, 60])
def test_two_wrong_figures_are_forgotten_at_the_first_true_one(format, factor):
    host = Host(Config(budget=20_000), format)
    work(host, 8)
    host.misreports = [factor, factor]
    work(host, 3)
    assert not any(report.edited for report in work(host, 2))
    assert_is_back_to_normal(host)


def test_a_server_that_always_reports_a_sliver_of_the_prompt_cannot_take_it_over_the_budget(format):
    host = Host(Config(budget=8000), format)
    work(host, 2)
    host.misreports = [0.02] * 16
    work(host, 16, 700)
    assert host.edits


@pytest.mark.parametrize("message", [NO_FIGURES, "prompt is too long: 1400000 tokens > 1000000 maximum"])
@pytest.mark.parametrize("gives_usage", [True, False])
def test_a_refusal_in_error_wears_off(message, gives_usage):
    host = Host(Config(), "openai-chat")
    work(host, 3)
    host.misreports = [int(gives_usage)] * 24
    host.fake.fail_next(400, message=message)
    host.read(10)
    host.restart()
    work(host, 22, 10)
    assert_is_back_to_normal(host)


def test_a_refusal_of_the_first_request_is_followed_by_one_that_fits(format):
    host = Host(Config(mode="off"), format)
    work(host, 10, 800)
    host.config, host.fake.window = Config(), 8000
    host.rewrite_history(host.history)
    host.restart()
    work(host, 3)
    assert len(host.fake.rejections) == 1


def test_a_window_that_a_refusal_stated_is_kept():
    host = Host(Config(), "openai-chat", model="house-model")
    host.fake.window = 6000
    work(host, 3)
    host.conversation.observe_error(
        "the request exceeds the available context size; n_ctx: 6000, n_prompt_tokens: 6400"
    )
    host.restart()
    work(host, 30, 200)
    assert host.edits
    assert not host.fake.rejections


def test_a_prompt_that_was_refused_for_the_room_of_the_reply_gets_smaller():
    host = Host(Config(), "openai-chat", model="house-model")
    work(host, 10, 600)
    refused = host.conversation.prepare(host.request(), host.format).report.tokens
    assert host.conversation.observe_error(
        f"This model's maximum context length is 32768 tokens. However, you requested {refused + 28_000} tokens "
        f"({refused} in the messages, 28000 in the completion)."
    )
    assert host.conversation.prepare(host.request(), host.format).report.tokens < 0.9 * refused


REJECTIONS = {
    "anthropic": "messages.0.content.0.text.cache_control: Extra inputs are not permitted",
    "openai-chat": "Unknown parameter: 'messages[1].content[0].prompt_cache_breakpoint'.",
    "openai-responses": "prompt_cache_breakpoint is not supported on this model",
    "bedrock": "You invoked an unsupported model or your request did not allow prompt caching.",
}


@pytest.mark.parametrize("format", REJECTIONS)
def test_a_rejected_marker_stays_off_for_that_model_alone(format):
    host = Host(Config(), format)
    host.system = SYSTEM
    host.read()
    host.fake.fail_next(400, message=REJECTIONS[format])
    host.read()
    host.restart()
    refusing, markers = host.model, []
    for host.model in ("gpt-6.3-astra" if "gpt" in refusing else refusing.replace("5-6", "5-5"), refusing):
        host.read()
        markers.append(count_markers(host.prepared.request))
    assert markers[0] > markers[1] == 0


def test_an_error_that_stubble_cannot_mend_is_left_to_the_caller():
    host = Host(Config(ttl="off"))
    host.fake.fail_next(400, message=REJECTIONS["anthropic"])
    with pytest.raises(Rejected):
        host.read()


def test_a_rejected_cache_key_is_left_out():
    host = Host(Config(), "openai-chat", model="gpt-5.5")
    host.fake.fail_next(400, message="Unrecognized request argument supplied: prompt_cache_key")
    host.read()
    assert "prompt_cache_key" in host.fake.failures[0].request.body
    assert "prompt_cache_key" not in host.prepared.request


def test_a_model_that_stubble_cannot_tell_is_in_each_report_once_and_in_the_log_once(caplog):
    for _ in range(2):
        host = Host(Config(), "openai-chat", model="alias-of-the-night-shift")
        assert [len(report.warnings) for report in work(host, 2)] == [1, 0]
    assert caplog.text.count("alias-of-the-night-shift") == 1
