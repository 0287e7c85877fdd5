"""Short runs of the real clients in which a scripted user steers, refuses, answers and approves.

Each function takes a fresh `Machine`, and returns the last request as the provider got it, with the sentences that went
in. The wording round those sentences is the client's own.
"""

import itertools
import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tests.cli.command import STUBBLE
from tests.fakes import Call, FakeAnthropic, FakeGemini, FakeResponses, Reply, Request, serve
from tests.loop import lines_of

TASK = "Tidy the shop."
TYPED = {
    "mid_turn": "Leave the invoices folder alone, please.",
    "approval": "Yes, but lock up afterwards.",
    "refusal": "No, the auditors still need that file.",
    "answer": "Neither, use the ledger in Lisbon.",
    "plan_refusal": "Add a step that backs up the till.",
    "plan_approval": "Good, and begin with the cellar.",
}
WRITTEN = {
    "plan": "First count the stock, then sweep the floor.",
    "todo": "Count the stock",
    "instructions": "Prices in this folder are in cents.",
    "skill": "Always sweep from the back to the door.",
}
QUESTION = {
    "question": "Which ledger?",
    "header": "Ledger",
    "options": [{"label": "Old", "description": "Last year's."}, {"label": "New", "description": "This year's."}],
}
PATIENCE = 120  # Seconds.
UP, DOWN, TAB, SHIFT_TAB, ENTER = "\x1b[A", "\x1b[B", "\t", "\x1b[Z", "\r"


@dataclass
class Run:
    request: Request
    typed: dict[str, str]  # What the user typed after the task, by occasion.
    written: dict[str, str]  # What came from files or from the model.

    @property
    def body(self):
        return self.request.body


def claude_code(machine, model="claude-opus-5-6", fillers=0, budget=None, terminal=True, more=()):
    """With a `budget`, the run goes through `stubble run`. A filler is a remark, and a command with a large output.

    Without a `terminal`, the user speaks the Agent SDK's control protocol. That passes a refusal's reason on bare, with
    no wording round it, and has no remarks on approving.
    """
    typed_mid_turn = threading.Event()

    def first_call(request):
        typed_mid_turn.wait(PATIENCE)
        return Call("Read", {"file_path": str(machine.project / "audit.txt")})

    def write_plan(request):
        path = re.search(r"/[^\s\"]+/plans/[\w-]+\.md", json.dumps(request.body["messages"]))[0]
        return Call("Write", {"file_path": path, "content": WRITTEN["plan"]})

    steps = [
        first_call,
        Call("Bash", {"command": "touch opened"}),
        Call("Bash", {"command": "rm audit.txt"}),
        Call("AskUserQuestion", {"questions": [QUESTION | {"multiSelect": False}]}),
        Call("Read", {"file_path": str(_furnish(machine, "CLAUDE.md", ".claude"))}),
        Call("Skill", {"skill": "sweep"}),
        Call("EnterPlanMode"),
        write_plan,
        Call("ExitPlanMode"),
        _once_the_dialog_has_closed(Call("ExitPlanMode")),
        Call("TaskCreate", {"subject": WRITTEN["todo"], "description": "Every shelf."}),
        Call("TaskUpdate", {"taskId": "1", "status": "in_progress"}),
        *more,
        *(_filler(machine, number) for number in range(fillers)),
    ]
    dialogs = [
        ("touch opened", [TAB, TYPED["approval"], ENTER]),
        ("rm audit.txt", [UP, TAB, TYPED["refusal"], ENTER]),
        (QUESTION["question"], [DOWN, DOWN, TYPED["answer"], ENTER]),
        ("Ready to code?", [DOWN, DOWN, TYPED["plan_refusal"], ENTER]),
        ("Ready to code?", [DOWN, DOWN, TYPED["plan_approval"], SHIFT_TAB]),
    ]
    # In auto mode, which plan mode would use, requests have a field that the fake refuses.
    machine.write(".claude/settings.json", json.dumps({"permissions": {"disableAutoMode": "disable"}}))
    machine.write(".claude.json", json.dumps(_no_first_run_dialogs(machine)))
    command = ["claude", "--model", model, "--permission-mode", "default"]
    # Opus has no to-do tools unless it is asked to, and a suggestion would be the last request.
    variables = {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1", "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0"}
    script = _script(steps)
    with serve(FakeAnthropic(lambda request: script(request) if request.tools else "A title")) as fake:
        if budget is None:
            variables["ANTHROPIC_BASE_URL"] = fake.base_url
        else:
            options = ["--upstream", fake.base_url, "--budget", budget, "--directory", machine.store]
            command = [STUBBLE, "run", *options, *command]
        if terminal:
            with _in_terminal(machine, *command, TASK, **variables) as screen:
                screen.wait_for("esc to interrupt")
                _type(screen, typed_mid_turn, dialogs)
                screen.wait_until(lambda: _replies(fake) > len(steps))
        else:
            command += ["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
            with _started(machine, *command, "--permission-prompt-tool", "stdio", **variables) as client:
                _use_claude_code(client, typed_mid_turn)
    return _run(fake, [key for key in TYPED if terminal or not key.endswith("approval")], WRITTEN)


def _once_the_dialog_has_closed(call):
    """A terminal is sent only what changes, so a dialog that follows its like at once would not be drawn again."""

    def step(request):
        time.sleep(1.5)
        return call

    return step


def _no_first_run_dialogs(machine):
    return {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [machine.environment["ANTHROPIC_API_KEY"]], "rejected": []},
        "projects": {str(machine.project): {"hasTrustDialogAccepted": True}},
    }


def _use_claude_code(client, typed_mid_turn):
    def say(text):
        client.send({"type": "user", "message": {"role": "user", "content": text}})

    plan_refusals = [TYPED["plan_refusal"]]
    say(TASK)
    for event in client.events(until=lambda event: event["type"] == "result"):
        if event.get("subtype") == "init" and not typed_mid_turn.is_set():
            say(TYPED["mid_turn"])
            threading.Timer(0.5, typed_mid_turn.set).start()
        if event["type"] != "control_request":
            continue
        tool, arguments = event["request"]["tool_name"], event["request"]["input"]
        decision = {"behavior": "allow", "updatedInput": arguments}
        if arguments.get("command") == "rm audit.txt":
            decision = {"behavior": "deny", "message": TYPED["refusal"]}
        elif tool == "AskUserQuestion":
            arguments["answers"] = {QUESTION["question"]: TYPED["answer"]}
        elif tool == "ExitPlanMode" and plan_refusals:
            decision = {"behavior": "deny", "message": plan_refusals.pop()}
        response = {"subtype": "success", "request_id": event["request_id"], "response": decision}
        client.send({"type": "control_response", "response": response})


def _filler(machine, number):
    (machine.project / f"{number}.log").write_text(lines_of(5000, f"log{number}"))
    return Reply(lines_of(500, f"remark{number}"), calls=[Call("Bash", {"command": f"cat {number}.log"})])


class _FakeForCodex(FakeResponses):
    """Takes Codex's extra field. A call of `exec` has its JavaScript under "script"."""

    def respond(self, request):
        request.body.pop("client_metadata", None)
        return super().respond(request)

    def _output(self, reply, binding):
        output = super()._output(reply, binding)
        for item in (item for item in output if item.get("name") == "exec"):
            item |= {"type": "custom_tool_call", "input": json.loads(item.pop("arguments"))["script"]}
        return output

    def events(self, request, response):
        yield {"type": "response.created", "response": {"id": response["id"]}}
        yield from ({"type": "response.output_item.done", "item": item} for item in response["output"])
        yield {"type": "response.completed", "response": response}


def codex(machine, more=()):
    """Through `codex app-server`, in code mode. Its refusals take no reason."""

    def script(tool, arguments):
        return Call("exec", {"script": f"text(await tools.{tool}({json.dumps(arguments)}))"})

    _furnish(machine, "AGENTS.md", ".agents")
    steps = [
        script("exec_command", {"cmd": "rm audit.txt", "login": False}),
        Call("request_user_input", {"questions": [QUESTION | {"id": "ledger"}]}),
        script("update_plan", {"plan": [{"step": WRITTEN["todo"], "status": "in_progress"}]}),
        *more,
    ]
    with serve(_FakeForCodex(_script(steps))) as fake:
        settings = [f'openai_base_url="{fake.base_url}"', "features.default_mode_request_user_input=true"]
        settings += ["tools.update_plan.enabled=true"]
        options = [word for setting in settings for word in ("-c", setting)]
        with _started(machine, "codex", *options, "app-server") as client:
            _use_codex(client)
    return _run(fake, ["mid_turn", "answer"], ["todo", "skill"])


def _use_codex(client):
    def text(words):
        return [{"type": "text", "text": words}]

    client.ask("initialize", clientInfo={"name": "test", "version": "1"}, capabilities={"experimentalApi": True})
    client.ask("account/login/start", type="apiKey", apiKey="dummy")
    thread = client.ask("thread/start", approvalPolicy="untrusted", sandbox="workspace-write")["thread"]["id"]
    turn = client.ask("turn/start", threadId=thread, input=text(f"{TASK} $sweep"))["turn"]["id"]
    for event in client.events(until=lambda event: event.get("method") == "turn/completed"):
        if event.get("method") == "item/tool/requestUserInput":
            client.ask("turn/steer", threadId=thread, expectedTurnId=turn, input=text(TYPED["mid_turn"]))
            # The terminal puts this prefix before an answer that is typed, not picked.
            client.answer(event, answers={"ledger": {"answers": [f"user_note: {TYPED['answer']}"]}})
        elif event.get("method", "").endswith("/requestApproval"):
            client.answer(event, decision="decline" if "rm audit.txt" in json.dumps(event) else "accept")


def gemini_cli(machine, more=()):
    """In a terminal, the only place where it takes hints and asks questions. Its refusals take no reason."""
    typed_mid_turn = threading.Event()

    def first_call(request):
        typed_mid_turn.wait(PATIENCE)
        return Call("read_file", {"file_path": str(prices)})

    prices = _furnish(machine, "GEMINI.md", ".gemini")
    steps = [
        first_call,
        Call("activate_skill", {"name": "sweep"}),
        Call("ask_user", {"questions": [QUESTION | {"type": "choice"}]}),
        Call("enter_plan_mode"),
        Call("write_file", {"file_path": "plan.md", "content": WRITTEN["plan"]}),
        Call("exit_plan_mode", {"plan_filename": "plan.md"}),
        Call("exit_plan_mode", {"plan_filename": "plan.md"}),
        *more,
        # A reply whose calls are all refused ends the turn, so one of these needs no permission.
        Reply(calls=[Call("glob", {"pattern": "*.txt"}), Call("run_shell_command", {"command": "rm audit.txt"})]),
    ]
    dialogs = [
        ("Allow once", [ENTER]),
        (QUESTION["question"], [DOWN, DOWN, TYPED["answer"], ENTER]),
        ("Allow once", [ENTER]),
        ("Ready to start implementation?", [DOWN, DOWN, TYPED["plan_refusal"], ENTER]),
        ("Ready to start implementation?", [ENTER]),
        ("Allow once", [UP, ENTER]),
    ]
    settings = json.loads((machine.home / ".gemini/settings.json").read_text())
    machine.write(".gemini/settings.json", json.dumps(settings | {"experimental": {"modelSteering": True}}))
    script = _script(steps)
    with serve(FakeGemini(lambda request: script(request) if request.tools else "Noted.")) as fake:
        command = ["gemini", "--skip-trust", "-m", fake.model, "-i", TASK]
        with _in_terminal(machine, *command, GOOGLE_GEMINI_BASE_URL=fake.base_url) as screen:
            screen.wait_for("esc to cancel")
            _type(screen, typed_mid_turn, dialogs)
            screen.wait_until(lambda: _replies(fake) > len(steps))
    return _run(fake, ["mid_turn", "answer", "plan_refusal"], ["plan", "instructions", "skill"])


def opencode(machine, more=()):
    """Through `opencode serve`. No skill is loaded, since opencode would download ripgrep for that."""
    steps = [
        Call("bash", {"command": "rm audit.txt"}),
        Call("question", {"questions": [QUESTION]}),
        Call("read", {"filePath": str(_furnish(machine, "AGENTS.md", ".agents"))}),
        Call("todowrite", {"todos": [{"content": WRITTEN["todo"], "status": "in_progress", "priority": "high"}]}),
        *more,
    ]
    with serve(FakeAnthropic(_script(steps))) as fake:
        settings = {
            "model": "anthropic/claude-opus-5-5",
            "provider": {"anthropic": {"options": {"baseURL": f"{fake.base_url}/v1"}}},
            "permission": {"bash": {"rm *": "ask"}},
        }
        command = ["opencode", "serve", "--hostname", "127.0.0.1", "--port", "0"]
        with _started(machine, *command, OPENCODE_CONFIG_CONTENT=json.dumps(settings)) as client:
            origin = next(found[0] for line in client.process.stdout if (found := re.search(r"http://\S+", line)))
            _use_opencode(origin)
    return _run(fake, ["mid_turn", "refusal", "answer"], ["todo", "instructions"])


def _use_opencode(origin):
    def fetch(path, **body):
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(origin + path, data, {"content-type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as response:
            return json.loads(response.read() or "null")

    def wait_for(condition):
        # The loop ends with an error once the server has been stopped for taking too long.
        while not (found := condition()):
            time.sleep(0.1)
        return found

    session = f"/session/{fetch('/session', title='Shop')['id']}"
    fetch(f"{session}/prompt_async", parts=[{"type": "text", "text": TASK}])
    [permission] = wait_for(lambda: fetch("/permission"))
    fetch(f"/permission/{permission['id']}/reply", reply="reject", message=TYPED["refusal"])
    [question] = wait_for(lambda: fetch("/question"))
    fetch(f"{session}/prompt_async", parts=[{"type": "text", "text": TYPED["mid_turn"]}])
    wait_for(lambda: TYPED["mid_turn"] in json.dumps(fetch(f"{session}/message")))
    fetch(f"/question/{question['id']}/reply", answers=[[TYPED["answer"]]])
    wait_for(lambda: not fetch("/session/status"))


def _furnish(machine, instructions, settings_folder):
    """Returns a file whose folder has instructions of its own."""
    files = {
        "audit.txt": "Keep.\n",
        "till/prices.txt": "tea 250\ncake 400\n",
        f"till/{instructions}": f"{WRITTEN['instructions']}\n",
        f"{settings_folder}/skills/sweep/SKILL.md": f"---\nname: sweep\ndescription: Sweep.\n---\n{WRITTEN['skill']}\n",
    }
    for name, text in files.items():
        (machine.project / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.project / name).write_text(text)
    return machine.project / "till" / "prices.txt"


def _script(steps):
    """A step is a call, a whole reply, or a function that makes one from the request."""
    remaining = iter(steps)

    def reply(request):
        step = next(remaining, "Done.")
        step = step(request) if callable(step) else step
        return Reply(calls=[step]) if isinstance(step, Call) else step

    return reply


def _type(screen, typed_mid_turn, dialogs):
    """Types a message while the model's first reply is held back, and then the keys for each dialog."""
    screen.type(TYPED["mid_turn"], ENTER)
    screen.watch(0.3)
    typed_mid_turn.set()
    for words, keys in dialogs:
        screen.wait_for(words)
        screen.type(*keys)


def _replies(fake):
    """Side requests, such as for a title, offer no tools."""
    return sum(bool(request.tools) for request in fake.requests)


def _run(fake, typed, written):
    # After a refused request, a client may fall back to other shapes.
    assert not fake.rejections, fake.rejections
    last = next(request for request in reversed(fake.requests) if request.results)
    return Run(last, {key: TYPED[key] for key in typed}, {key: WRITTEN[key] for key in written})


class _Client:
    """A process that reads and writes lines of JSON. `call`, `ask` and `answer` are for those that speak JSON-RPC."""

    def __init__(self, process):
        self.process = process
        self._ids = itertools.count(1)

    def send(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def events(self, until):
        for line in self.process.stdout:
            event = json.loads(line)
            yield event
            if until(event):
                return
        raise AssertionError("The client stopped early.")

    def call(self, method, **params):
        """Returns a test for the event that answers the call."""
        number = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        return lambda event: event.get("id") == number and "method" not in event

    def ask(self, method, **params):
        *_, response = self.events(until=self.call(method, **params))
        assert "result" in response, response
        return response["result"]

    def answer(self, event, **result):
        self.send({"jsonrpc": "2.0", "id": event["id"], "result": result})


class _Screen:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._drawn = b""  # Since the last key.

    def wait_for(self, words):
        # Spaces are often drawn as movements of the cursor.
        self.wait_until(lambda: words.replace(" ", "") in self._text().replace(" ", ""))

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"The client is stuck at: {self._text()[-2000:]}"
            self.watch(0.05)

    def type(self, *keys):
        # A dialog ignores keys when it has just opened, and keys that come together count as pasted text.
        self.watch(0.5)
        for key in keys:
            self.watch(0.3)
            self._drawn = b""
            os.write(self._descriptor, key.encode())

    def _text(self):
        return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", " ", self._drawn.decode(errors="replace"))

    def watch(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                self._drawn += os.read(self._descriptor, 65536)


@contextmanager
def _in_terminal(machine, *command, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (50, 120))
    try:
        with _process(machine, command, variables | {"TERM": "xterm"}, stdin=theirs, stdout=theirs, stderr=theirs):
            yield _Screen(ours)
    finally:
        os.close(ours)
        os.close(theirs)


@contextmanager
def _started(machine, *command, **variables):
    with _process(machine, command, variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(PATIENCE, _kill, [process])
        watchdog.start()
        try:
            yield _Client(process)
        finally:
            watchdog.cancel()


@contextmanager
def _process(machine, command, variables, **streams):
    options = {"cwd": machine.project, "env": machine.environment | variables, "start_new_session": True}
    with subprocess.Popen(list(map(str, command)), **options, **streams) as process:
        try:
            yield process
        finally:
            _kill(process)


def _kill(process):
    """Some clients are launchers, so the whole group has to go."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
