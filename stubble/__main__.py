"""The `stubble` command. The hook and the status line run all the time, so nothing heavy is imported until needed."""

import gc
import json
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main() -> None:
    if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv and not sys.stdin.isatty():
        _hook()
    elif sys.argv[1:] == ["status"]:
        from stubble.integrations.status_file import print_status

        print_status()
    else:
        from stubble.cli import run

        run()


def _hook() -> None:
    """Always exits with 0: Claude Code takes 2, the usual code for a wrong option, as an objection to the result."""
    # This process is short and makes little garbage, so looking for any would only slow its imports and its exit.
    gc.disable()
    try:
        from stubble.integrations.claude_code.gate import enter_project, may_need_replacing

        event = json.loads(sys.stdin.buffer.read())
        enter_project()
        if may_need_replacing(event) and (reply := _reply(event)):
            print(json.dumps(reply))
    except Exception as error:
        print(json.dumps({"systemMessage": f"stubble left a result as it was. {type(error).__name__}: {error}"}))
    gc.freeze()


def _reply(event: dict[str, object]) -> object:
    from stubble.config import Config
    from stubble.integrations.claude_code.hook import OffloadHook

    return OffloadHook(Config(**_options(sys.argv[2:]))).reply(event)


def _options(arguments: list[str]) -> "dict[str, Any]":
    """The hook's two options are read here, since loading the other commands would slow every large result."""
    from argparse import ArgumentParser

    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--directory")
    parser.add_argument("--mcp", dest="retrieval", action="store_const", const="tool")
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        raise ValueError(f"No such option: {unknown[0]}")
    return {name: value for name, value in vars(options).items() if value}


if __name__ == "__main__":
    main()
