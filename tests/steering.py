"""An agent loop that a person steers, and the words in which real clients pass that on."""

import json

from tests.fakes import Call
from tests.host import Host
from tests.loop import content_key, lines_of

REJECTED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file edit, the "
    "new_string was NOT written to the file). To tell you how to proceed, the user said:\n"
)


def reminder(text):
    return f"\n\n<system-reminder>\n{text}\n</system-reminder>"


def mid_turn(text):
    return reminder(
        f"The user sent a new message while you were working:\n{text}\n\n"
        "This is how Claude Code surfaces messages the user sends mid-turn. Address the message above as you continue."
    )


COUNTER = reminder("<total_tokens>812345 tokens left</total_tokens>")


def texts_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


class Steered(Host):
    @property
    def sent(self):
        return "\n".join(texts_in(self.prepared.request[self.key]))

    @property
    def note(self):
        [note] = [text for text in texts_in(self.prepared.request) if "removed to make room | " in text]
        return note

    @property
    def cuts(self):
        return [edit for edit in self.edits if edit.kind in ("trim", "compact")]

    def said_by(self, *roles):
        """The texts that the last request puts into their mouths, without calls and results."""
        texts = []
        for message in self.prepared.request[self.key]:
            content = message.get(content_key(self.format)) or []
            if message.get("role") in roles and isinstance(content, str):
                texts.append(content)
            elif message.get("role") in roles:
                texts += [part["text"] for part in content if "text" in part and not part.get("thought")]
        return texts

    def run(self, command, output):
        return self.use("Bash", {"command": command}, output)

    def fail(self, tool, arguments, text):
        """A result with the error flag, in the formats that have one."""
        self.use(tool, arguments, text)
        match self.history[-1].get(content_key(self.format)):
            case [{"type": "tool_result"} as result]:
                result["is_error"] = True
            case [{"toolResult": result}]:
                result["status"] = "error"
            case [{"functionResponse": result}]:
                result["response"] = {"error": text}

    def turn(self, reply, answer):
        self.ask(self.reply(text=reply))
        self.say(answer)

    def work(self, tokens=3000):
        """An exchange that masking can shrink."""
        name = f"job{len(self.reports)}"
        return self.run(f"make {name}", lines_of(tokens, name))

    def talk(self, tokens=6000):
        """An exchange that only a cut can shrink."""
        name = f"remark{len(self.reports)}"
        return self.ask(self.reply([Call("Bash", {"command": f"make {name}"})], lines_of(tokens, name)), ["Made."])

    def until(self, condition, step):
        for _ in range(80):
            step()
            if condition():
                return
        raise AssertionError(f"it never came to that, after {[edit.kind for edit in self.edits]}")

    def mask(self, gone):
        """Work until a text has been masked."""
        self.until(lambda: gone not in self.sent, self.work)
        assert not self.cuts

    def cut(self, times=1):
        wanted = len(self.cuts) + times
        self.until(lambda: len(self.cuts) >= wanted, self.talk)


def script(tool, **arguments):
    """The input of Codex's `exec`."""
    return f"text(await tools.{tool}({json.dumps(arguments)}))"
