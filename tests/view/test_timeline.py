"""What the timeline says stood in each call's prompt, against what the provider really got."""

import pytest

from stubble.ledger.records import Cut
from stubble.ledger.stored import find_conversation
from stubble.ledger.timeline import Timeline
from tests.fakes import Call
from tests.loop import Loop, dumped, lines_of, refs_in, user_message


class Watched(Loop):
    def __init__(self, config, **options):
        super().__init__(config.replace(budget=12_000), **options)
        self.prompts = []

    def ask(self, *arguments, **options):
        report = super().ask(*arguments, **options)
        self.prompts.append(dumped(self.prepared.request))
        return report

    def work_until(self, kind):
        before = len(self.edits)
        while kind not in [edit.kind for edit in self.edits[before:]]:
            self.ask(self.reply([Call("Read", {"file_path": "a"})], lines_of(300)), [lines_of(900, len(self.reports))])


def rewind(loop):
    loop.rewrite_history(loop.history[:1])


def compact(loop):
    loop.rewrite_history([user_message(loop.format, "A summary of the work.")])


def compact_and_keep_the_end(loop):
    loop.rewrite_history([user_message(loop.format, "A summary of the work."), *loop.history[-4:]])


def run_a_sub_agent(loop):
    history = loop.history
    loop.rewrite_history([user_message(loop.format, "A task for a sub-agent.")])
    loop.read(14_000)
    loop.read()
    loop.rewrite_history(history)


@pytest.mark.parametrize("feed_back", [False, True])
@pytest.mark.parametrize("change", [rewind, compact, compact_and_keep_the_end, run_a_sub_agent])
def test_the_spans_are_the_calls_that_held_each_text(config, change, feed_back):
    loop = Watched(config, feed_back=feed_back)
    for kind in ("mask", "trim"):
        loop.read(14_000)
        loop.work_until(kind)
        change(loop)
        loop.read()
        loop.read()

    timeline = Timeline(find_conversation("loop", config).contents())
    spans = timeline.spans()
    for entry in timeline.entries():
        for id_, each in entry.shown.items():
            text = dumped(each.note if isinstance(each, Cut) else each.shown)
            calls = [call for first, last in spans.get(id_, ()) for call in range(first, last + 1)]
            assert calls == [call for call, prompt in enumerate(loop.prompts, 1) if text in prompt], text


def test_a_hooks_preview_stands_until_the_client_drops_it(config):
    loop = Loop(config)
    loop.read()
    preview = loop.conversation.on_tool_result("Bash", {"command": "make"}, lines_of(30_000))
    loop.use("Bash", {"command": "make"}, preview)
    loop.read()
    loop.rewrite_history(loop.history[:5])
    loop.read()
    rewind(loop)
    loop.read()

    timeline = Timeline(find_conversation("loop", config).contents())
    refs = [[ref for each in timeline.shown_in(call).values() for ref in each.refs] for call in (3, 4, 5)]
    assert refs == [refs_in(preview), refs_in(preview), []]
