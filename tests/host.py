"""An agent loop with the habits of real hosts, against a provider that can misreport and refuse."""

import json

from offload import MemoryBackend
from stubble import Conversation
from tests.fakes import Rejected
from tests.loop import Loop, content_key, lines_of, text_part, user_message

_MOST_RETRIES = 3
_USAGE_FIELDS = ("usage", "usageMetadata")


class Summarizer:
    def __init__(self):
        self.calls = 0

    def __call__(self, instructions, transcript):
        self.calls += 1
        return "The build is still failing."


class Host(Loop):
    """`history` stays whole, and each request is made from it anew. The store is in memory.

    `window` is how many of the latest replies are sent, after the task if `pins_task`. `timestamp` puts the time in the
    "system" prompt or the "task". `reminder` ends each request as a "message", a "block" or inside the last "result".
    """

    def __init__(self, config, format="anthropic", *, window=0, pins_task=True, timestamp=None, reminder=None, **more):
        self.window, self.pins_task, self.timestamp, self.reminder = window, pins_task, timestamp, reminder
        self.backend, self.reply_starts, self.turn_starts = MemoryBackend(), [], []
        self.misreports = []  # For each of the coming responses, a factor by which its usage is wrong.
        super().__init__(config, format, **more)
        self.system = "You are a careful engineer.\n" * 20
        self._send, self.fake.send = self.fake.send, self._send_and_misreport

    @property
    def tokens(self):
        """The provider's true count of the last request."""
        return self.fake.requests[-1].tokens

    def restart(self):
        options = {"clock": self.clock, "summarizer": self.summarizer, "backend": self.backend}
        self.conversation = Conversation("loop", self.config, **options)

    def say(self, text):
        self.turn_starts.append(len(self.history))
        super().say(text)

    def chat(self, tokens=300):
        report = self.ask(self.reply(text=lines_of(tokens, f"said{len(self.reports)}")))
        self.say(f"Request {len(self.reports)}.")
        return report

    def add_state(self, side):
        """Put something unknown to stubble into the last "reply" or "input" of the history, and give its name."""
        name, is_input = f"hologram {len(self.reports)} of the {side}", side == "input"
        index = len(self.history) - 1 if is_input else self.reply_starts[-1]
        unknown = {"type": "hologram", "hologram": name}
        if self.format == "openai-responses":
            reply = (n for n, item in enumerate(self.history) if n > index and "id" not in item)
            item = {**unknown, "role": "developer"} if is_input else unknown
            self.history.insert(next(reply, len(self.history)), item)
            self.turn_starts = [start + (start > index) for start in self.turn_starts]
        elif self.history[index]["role"] == "tool":
            self.history.append({"role": "system", "content": "A tool was loaded.", "hologram": name})
        else:
            is_typed = self.format not in ("bedrock", "gemini")
            self.history[index] = self._with_part(self.history[index], unknown if is_typed else {"hologram": name})
        return name

    def rewrite_history(self, history):
        super().rewrite_history(history)
        self.reply_starts = [start for start in self.reply_starts if start < len(history)]
        self.turn_starts = [start for start in self.turn_starts if start < len(history)]

    def ask(self, reply="Done.", results=(), *, prepare=None):
        """A refused request is prepared and sent again, if stubble says that this will help."""
        if self.window or self.timestamp or self.reminder:
            self.last_sent = None
        for _ in range(_MOST_RETRIES):
            try:
                report = super().ask(reply, results, prepare=prepare)
            except Rejected as error:
                if not self.conversation.observe_error(error, status=error.status):
                    raise
                self.last_sent = None
            else:
                added = self.fake.turn(self.fake.requests[-1].response, results)
                self.reply_starts.append(len(self.history) - len(added))
                return report
        raise AssertionError(f"the request was still refused after {_MOST_RETRIES} tries")

    def request(self):
        whole, system = self.history, self.system
        self.history = self._with_reminder(self._with_time(self._in_window(whole)))
        self.system += f"It is minute {len(self.reports)}." * (self.timestamp == "system")
        request = super().request()
        self.history, self.system = whole, system
        return request

    def _in_window(self, history):
        if not self.window or len(self.reply_starts) <= self.window:
            return history
        first = self.reply_starts[-self.window]
        if self.pins_task:
            return [history[0], *history[first:]]
        return history[max(start for start in self.turn_starts if start < first) :]

    def _with_time(self, history):
        if self.timestamp != "task":
            return history
        return [self._with_block(history[0], f"It is minute {len(self.reports)}."), *history[1:]]

    def _with_reminder(self, history):
        text, last = f"<reminder>This is call {len(self.reports)}.</reminder>", history[-1]
        if self.reminder == "result":
            # Every text that `lines_of` makes ends in this word.
            start, word, end = json.dumps(last).rpartition('print"')
            return [*history[:-1], json.loads(f'{start}print {text}"{end}')] if word else history
        if self.reminder and last.get("role") in ("system", "developer"):
            return history
        if self.reminder == "block" or (self.reminder and self.format == "bedrock"):
            return [*history[:-1], self._with_block(last, text)]
        return [*history, user_message(self.format, text)] if self.reminder else history

    def _with_block(self, message, text):
        return self._with_part(message, text_part(self.format, text))

    def _with_part(self, message, part):
        key = "output" if "output" in message else content_key(self.format)
        parts = [text_part(self.format, message[key])] if isinstance(message[key], str) else message[key] or []
        return {**message, key: [*parts, part]}

    def _send_and_misreport(self, request):
        messages = [self._as_the_fake_knows_it(message) for message in request[self.key]]
        response = self._send({**request, self.key: messages})
        factor = self.misreports.pop(0) if self.misreports else 1
        return {name: _times(value, factor) if name in _USAGE_FIELDS else value for name, value in response.items()}

    def _as_the_fake_knows_it(self, message):
        """The fakes reject a part that they do not know. A newer provider would count it like text."""
        key = content_key(self.format)
        if not isinstance(parts := message.get(key), list):
            return message
        return {**message, key: [text_part(self.format, p["hologram"]) if "hologram" in p else p for p in parts]}


def _times(usage, factor):
    return {name: round(factor * value) if isinstance(value, int) else value for name, value in usage.items()}
