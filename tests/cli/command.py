"""Running the `stubble` command as a user would."""

import subprocess
import sys
import sysconfig
from pathlib import Path

STUBBLE = str(Path(sysconfig.get_path("scripts"), "stubble"))
EXAMPLES = Path(__file__).parents[2] / "examples"


def run_stubble(*arguments, **options):
    return _run([STUBBLE, *map(str, arguments)], **options)


def run_example(name, **options):
    return _run([sys.executable, str(EXAMPLES / name)], **options)


def _run(command, **options):
    return subprocess.run(
        command, **{"capture_output": True, "encoding": "utf-8", "input": "", "timeout": 120} | options
    )
