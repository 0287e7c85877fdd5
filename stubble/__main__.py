"""The `stubble` command. The hook runs after every tool call, so nothing heavy is imported before it is needed."""

import json
import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv and not sys.stdin.isatty():
        _hook()
    else:
        from stubble.cli import run

        run()


def _hook() -> None:
    """Always exits with 0: Claude Code takes 2, the usual code for a wrong option, as an objection to the result."""
    try:
        from stubble.integrations.claude_code.gate import enter_project, may_need_replacing

        event = json.loads(sys.stdin.buffer.read())
        enter_project()
        if may_need_replacing(event):
            from stubble.cli import app

            app(obj=event, standalone_mode=False)
    except Exception as error:
        print(json.dumps({"systemMessage": f"stubble left a result as it was. {type(error).__name__}: {error}"}))


if __name__ == "__main__":
    main()
