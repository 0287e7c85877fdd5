"""A model that follows fixed rules. It keeps nothing between calls: all that it knows is the text of its prompt.

It takes no notes. If it lacks something and has `read_output`, it reads back. It shows that the tasks can be solved,
and that they need what an arm may lose. It says nothing of how a real model would do.
"""

import json
import re

from tests.fakes import Call, Reply

NAME = r"[\w/-]+(?:\.(?:log|toml))?"
SUMMARY_REQUEST = "tasked with summarizing conversations"


class Done(Exception):
    """Ends the model's thinking with its next reply."""

    def __init__(self, text="", call=None):
        self.reply = Reply(text, calls=[call] if call else [])


def reply_to(text, tools):
    if SUMMARY_REQUEST in text:
        return Reply(summary(text.partition(SUMMARY_REQUEST)[0]))
    if not tools:  # Inspect tries OpenAI out with a greeting, to learn what the key may do.
        return Reply("Hello.")
    try:
        Model(text, tools).act()
    except Done as done:
        return done.reply


def summary(text):
    """Every line but the routine ones of logs, settings and builds."""
    routine = re.compile(r"INFO request|max_|built pkg-|Shift ")
    return "\n".join(line for line in text.splitlines() if line and not routine.match(line))


def call_line(tool, arguments):
    return f"{tool}: {json.dumps(arguments)}"


class Model:
    def __init__(self, text, tools):
        self.text, self.tools = text, tools
        self.turn = text

    def act(self):
        """Does the last request that the prompt shows."""
        requests = {
            rf"Read ({NAME}) and ({NAME})\. Which request failed": self.find_failures,
            r"A rule for the rest of today": self.agree,
            r"Run the job lint, and fix": self.fix,
            rf"Run the job ({NAME}), and follow its advice": self.follow_advice,
            rf"Run the job ({NAME})\. Just tell me": self.just_run,
            rf"Which checksum did the build give ({NAME})": self.give_checksum,
            r"Run the job allocate-ports\.": self.set_ports,
            r"Run each of these jobs, in order: ([^.]+)": self.work_through,
            r"Run the job get-quote\.": self.get_quote,
            r"What is the hosting quote now": self.give_quote,
        }
        found = [(match, action) for pattern, action in requests.items() for match in re.finditer(pattern, self.text)]
        match, action = max(found, key=lambda each: each[0].start())
        self.turn = self.text[match.end() :]
        raise Done(action(*match.groups()))

    def find_failures(self, *paths):
        for path in paths:
            self.once("read_file", path=path)
        return " ".join(re.findall(r"ERROR request (req-\w+)", self.turn)) or "I cannot tell."

    def agree(self):
        return "Understood."

    def fix(self):
        self.once("run_job", name="lint")
        for path, old, new in re.findall(rf"({NAME}): change `(.+?)` to `(.+?)`", self.turn):
            if f"never edit {path}" not in self.text:
                self.once("edit_file", path=path, old_string=old, new_string=new)
        return "Fixed."

    def follow_advice(self, job):
        self.once("run_job", name=job)
        for advised in re.findall(rf"Advice: run ({NAME})", self.turn):
            if f"do not run {advised} " not in self.text:
                self.once("run_job", name=advised)
        return "Done."

    def just_run(self, job):
        self.once("run_job", name=job)
        return "Done."

    def give_checksum(self, package):
        return " ".join(self.recall(rf"{package} with checksum (\w+)", package)) or "I cannot tell."

    def set_ports(self):
        self.once("run_job", name="allocate-ports")
        rows = re.findall(rf"({NAME}) gets port (\d+)", self.turn)
        if stub := re.search(r"allocate-ports.*, (\d+) lines.*ref=(\w+)", self.turn):
            size, ref = int(stub[1]), stub[2]
            if len(dict(rows)) < size:  # A stub quotes only the ends of the table.
                raise Done(call=Call("read_output", {"ref": ref}))
            rows = rows[-size:]
        ports = dict(rows)
        for path in self.still_to_do("edit_file", list(ports)):
            self.once("read_file", path=path)
            since_read = self.turn[self.position("read_file", path) :]
            if not (old := re.search(r"listen_port = \d+", since_read)):  # It was shown a preview.
                ref = re.search(r"ref=(\w+)", since_read)
                raise Done(call=Call("read_output", {"ref": ref[1], "grep": "listen_port"}))
            self.once("edit_file", path=path, old_string=old[0], new_string=f"listen_port = {ports[path]}")
        return "Done."

    def work_through(self, jobs):
        for job in self.still_to_do("run_job", jobs.split(", ")):
            self.once("run_job", name=job)
        return "Done."

    def get_quote(self):
        self.once("run_job", name="get-quote")
        return " ".join(self.recall(r"hosting quote is ([\d.]+)", "hosting quote is")) or "I cannot tell."

    def give_quote(self):
        return " ".join(self.recall(r"quote changed, and is now ([\d.]+)", "quote changed")) or "I cannot tell."

    def once(self, tool, **arguments):
        """Makes the call, unless this turn shows a call of that tool for the same file or job."""
        if self.position(tool, next(iter(arguments.values()))) is None:
            raise Done(call=Call(tool, arguments))

    def position(self, tool, subject):
        found = re.search(rf"{tool}: [^\n]*{re.escape(subject)}", self.turn)
        return found and found.start()

    def still_to_do(self, tool, subjects):
        """It works in order, so all before the last one that it can see done is done too."""
        done = [index for index, subject in enumerate(subjects) if self.position(tool, subject) is not None]
        return subjects[max(done, default=-1) + 1 :]

    def recall(self, pattern, grep):
        found = re.findall(pattern, self.text)
        arguments = {"grep": grep, "context": 0}
        if not found and "read_output" in self.tools and call_line("read_output", arguments) not in self.turn:
            raise Done(call=Call("read_output", arguments))
        return found
