"""An agent loop over a strict fake, in any format. Every call checks the invariants."""

import base64
import copy
import json
import re

from stubble import Conversation
from tests.fakes import FAKES, Call, Clock, Reply

FORMATS = list(FAKES)
SYSTEM = "You are a careful engineer. Read the code before you change it, and run the tests afterwards.\n" * 50
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8
_MARKER_FIELDS = ("cache_control", "prompt_cache_breakpoint")
# Only a failing store excuses a request that is over the budget: content stays inline, and calibration can be lost.
_STORAGE_WARNING = re.compile("could not be stored|ledger is kept in memory")


def lines_of(tokens, label="file"):
    """Text of about so many tokens by the fakes' count, whose every line names its label and number."""
    lines, size = [], 0
    while size < 3 * tokens:
        lines.append(f"{label} line {len(lines) + 1} holds some of the words that a tool would print")
        size += len(lines[-1]) + 1
    return "\n".join(lines)


def refs_in(value):
    return list(dict.fromkeys(re.findall(r"ref=([0-9a-z]+)", value if isinstance(value, str) else dumped(value))))


def reachable_text(conversation, request):
    """The request, and all that can be read back starting only from the references in it."""
    texts, refs = [dumped(request)], refs_in(request)
    for ref in refs:
        texts.append(conversation.original(ref))
        refs += [found for found in refs_in(texts[-1]) if found not in refs]
    return "\n".join(texts)


def dumped(value):
    return json.dumps(value, default=repr)


def count_markers(value):
    return sum(dumped(value).count(f'"{name}"') for name in (*_MARKER_FIELDS, "cachePoint"))


def comparable(value):
    """Without markers, and with a lone text part as its string: neither is an edit."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key not in _MARKER_FIELDS}
    if not isinstance(value, list):
        return value
    parts = [comparable(part) for part in value if not (isinstance(part, dict) and "cachePoint" in part)]
    is_text = len(parts) == 1 and isinstance(parts[0], dict) and parts[0].keys() == {"type", "text"}
    return parts[0]["text"] if is_text else parts


def text_part(format, text):
    kind = {"bedrock": {}, "gemini": {}, "openai-responses": {"type": "input_text"}}.get(format, {"type": "text"})
    return {**kind, "text": text}


def image_part(format, data=PNG):
    encoded = base64.b64encode(data).decode()
    return {
        "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded}},
        "openai-chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}},
        "openai-responses": {"type": "input_image", "image_url": f"data:image/png;base64,{encoded}"},
        "bedrock": {"image": {"format": "png", "source": {"bytes": data}}},
        "gemini": {"inlineData": {"mimeType": "image/png", "data": encoded}},
    }[format]


def content_key(format):
    return "parts" if format == "gemini" else "content"


def user_message(format, content):
    """`content` is a list of parts, or a text, which stays a plain string in the formats that take one."""
    if isinstance(content, str) and format in ("bedrock", "gemini"):
        content = [text_part(format, content)]
    return {"role": "user", content_key(format): content}


class Loop:
    def __init__(
        self, config, format="anthropic", *, thinks=False, feed_back=False, has_tool=True, summarizer=None, **extra
    ):
        self.config, self.format, self.summarizer, self.extra = config, format, summarizer, extra
        self.thinks, self.feed_back, self.has_tool = thinks, feed_back, has_tool
        self.clock = Clock()
        self.fake = FAKES[format](clock=self.clock)
        self.model = extra.pop("model", self.fake.model)
        self.system = SYSTEM
        self.history, self.reports, self.last_sent = [], [], None
        self.restart()
        self.say("Fix the failing build.")

    @property
    def edits(self):
        return [edit for report in self.reports for edit in report.edits]

    @property
    def seen(self):
        """The results that the model saw in the last request."""
        return self.fake.requests[-1].results

    @property
    def key(self):
        return {"openai-responses": "input", "gemini": "contents"}.get(self.format, "messages")

    def restart(self):
        self.conversation = Conversation("loop", self.config, clock=self.clock, summarizer=self.summarizer)

    def say(self, text):
        if self.format == "bedrock" and self.history and self.history[-1]["role"] == "user":
            self.history[-1] = {"role": "user", "content": [*self.history[-1]["content"], {"text": text}]}
        else:
            self.history.append(user_message(self.format, text))

    def rewrite_history(self, history):
        """The caller's own edit, which owes nothing to what was sent before."""
        self.history, self.last_sent = list(history), None

    def request(self):
        tool = self.conversation.retrieval_tool(self.format)
        bash = json.loads(json.dumps(tool).replace("read_output", "Bash"))
        tools, history = [bash, tool] if self.has_tool else [bash], list(self.history)
        request = {
            "anthropic": {"max_tokens": 1000, "system": self.system, "tools": tools, "messages": history},
            "openai-chat": {"tools": tools, "messages": [{"role": "system", "content": self.system}, *history]},
            "openai-responses": {"instructions": self.system, "tools": tools, "input": history},
            "bedrock": {"system": [{"text": self.system}], "toolConfig": {"tools": tools}, "messages": history},
            "gemini": {"systemInstruction": {"parts": [{"text": self.system}]}, "tools": tools, "contents": history},
        }[self.format]
        return {"modelId" if self.format == "bedrock" else "model": self.model, **request, **self.extra}

    def ask(self, reply="Done.", results=(), *, prepare=None):
        request = self.request()
        untouched = copy.deepcopy(request)
        self.prepared = prepared = (prepare or self.conversation.prepare)(request, self.format)
        assert request == untouched, "the caller's objects were changed"
        self.fake.script = [reply]
        response = self.fake.send(prepared.request)
        self.conversation.observe(response)
        self.reports.append(prepared.report)
        self._check(prepared)
        if self.feed_back:
            self.history = prepared.request[self.key][self.format == "openai-chat" :]
        self.history = [*self.history, *self.fake.turn(response, results)]
        return prepared.report

    def reply(self, calls=(), text=""):
        return Reply(text, f"Step {len(self.reports)}." if self.thinks else None, calls)

    def parallel(self, calls, results):
        return self.ask(self.reply(calls), results)

    def use(self, tool, arguments, result, call_id=None):
        return self.parallel([Call(tool, arguments, call_id)], [result])

    def read(self, tokens=1500, name=None):
        name = name or f"file{len(self.reports)}"
        return self.use("Read", {"file_path": f"src/{name}.py"}, lines_of(tokens, name))

    def read_until_edit(self, tokens=1500):
        for _ in range(200):
            if (report := self.read(tokens)).edited:
                return report
        raise AssertionError("no edit came")

    def _check(self, prepared):
        report, sent = prepared.report, comparable(prepared.request[self.key])
        if self.last_sent is not None and not report.edited:
            # On Bedrock the user's text joins the last message.
            settled = len(self.last_sent) - (self.format == "bedrock")
            assert sent[:settled] == self.last_sent[:settled], "history changed without a declared edit"
        self.last_sent = sent
        storage_failed = any(map(_STORAGE_WARNING.search, report.warnings))
        if self.config.budget and not storage_failed and self.config.clearing == "client":
            assert self.fake.requests[-1].tokens <= self.config.budget, "the request was over the budget"
        assert count_markers(prepared.request) <= 4
        for ref in (*report.offloaded, *(ref for edit in report.edits for ref in edit.refs)):
            assert self.conversation.retrieve(ref).startswith(f"[ref={ref}:"), "a new reference does not resolve"
