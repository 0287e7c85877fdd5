"""The files and jobs of one episode, all in memory, and the tools that reach them."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from inspect_ai.tool import ToolDef, ToolError
from pydantic import BaseModel


class Todo(BaseModel):
    content: str
    status: str


@dataclass
class Workspace:
    """`jobs` holds what each job prints, and `refusals` what the user says to a call for a job that may not run.

    A job prints only once. What the agent loses of that is gone, so no task can be solved by starting again.
    """

    files: dict[str, str] = field(default_factory=dict)
    jobs: dict[str, str] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    job_calls: Counter[str] = field(default_factory=Counter)
    edited: set[str] = field(default_factory=set)

    def tools(self) -> list[ToolDef]:
        return [_tool(method) for method in (self.read_file, self.edit_file, self.run_job, write_todos)]

    async def read_file(self, path: str) -> str:
        """Read a whole file.

        Args:
            path: The file's path.
        """
        if path not in self.files:
            raise ToolError(f"There is no file {path}.")
        return self.files[path]

    async def edit_file(self, path: str, old_string: str, new_string: str) -> str:
        """Replace a text that occurs exactly once in a file.

        Args:
            path: The file's path.
            old_string: The text to replace.
            new_string: The text to put in its place.
        """
        text = await self.read_file(path)
        if (count := text.count(old_string)) != 1:
            raise ToolError(f"old_string occurs {count} times in {path}, and must occur once.")
        self.files[path] = text.replace(old_string, new_string)
        self.edited.add(path)
        return f"Updated {path}."

    async def run_job(self, name: str) -> str:
        """Run a job and show its output. Each job can run only once, and its output is not saved.

        Args:
            name: The job's name.
        """
        self.job_calls[name] += 1
        if name in self.refusals:
            raise ToolError(self.refusals[name])
        if name not in self.jobs:
            raise ToolError(f"There is no job {name}.")
        if self.job_calls[name] > 1:
            raise ToolError(f"The job {name} has already run, and its output was not saved.")
        return self.jobs[name]


async def write_todos(todos: list[Todo]) -> str:
    """Write down your to-do list, in place of the last one.

    Args:
        todos: Every item, each with a status of pending, in_progress or completed.
    """
    return f"The list has {len(todos)} items."


def _tool(method: Callable[..., Awaitable[str]]) -> ToolDef:
    @wraps(method)
    async def call(**arguments: Any) -> str:  # Inspect sets attributes on a tool, and a bound method takes none.
        return await method(**arguments)

    # Inspect would cut a long result, which is a way of shortening that no arm is meant to have.
    return ToolDef(call, max_output=0)
