"""Lists what a program may use: names, parameters, fields, settings and the command line.

`python -m tests.stubble.public_surface` adds the current surface to `public_surface.txt`. Run it at each release.
"""

import dataclasses
import inspect
import pkgutil
import re
from contextlib import suppress
from importlib import import_module
from inspect import Parameter
from pathlib import Path
from typing import get_args, get_type_hints

import typer
from pydantic import BaseModel
from pydantic_settings import BaseSettings

import stubble
import tests.conftest  # noqa: F401  It keeps LiteLLM off the network when this runs as a script.
from stubble.cli import app

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_suffix(".txt")
PACKAGES = ("stubble", "offload", "masking", "cachestake")
INTEGRATIONS = ("anthropic", "claude_code", "langchain", "mcp", "openai", "openai_agents", "pydantic_ai", "tools")
MODULES = (*PACKAGES, "stubble.replay", *(f"stubble.integrations.{name}" for name in INTEGRATIONS))


def read_snapshot():
    """Maps each name to its parameters, such as "(a, b=..., *, c=...)", or to "" if it is not called."""
    return dict(re.findall(r"^([^(\n]+)(.*)$", SNAPSHOT.read_text(), re.MULTILINE))


def current_surface(released):
    """An import path that was released is looked up even if the docs no longer show it."""
    exported = [(module, name) for module in MODULES for name in getattr(import_module(module), "__all__", ())]
    paths = {f"{module}:{name}" for module, name in exported} | set(_documented_paths())
    paths |= {name for name in released if re.fullmatch(r"[\w.]+:\w+", name)}
    surface = {f"{module}.__all__ has {name}": "" for module, name in exported}
    for path in paths:
        with suppress(ImportError, AttributeError):  # What is gone is then reported with all the other breaks.
            surface |= _describe(path, pkgutil.resolve_name(path))
    for name, record in _returned_records().items():
        surface |= {f"returned {name}.{member}": parameters for member, parameters in _members(record)}
    return surface | dict(_describe_command("$ stubble", typer.main.get_command(app)))


def breaks(released, current):
    """One line for each change that could break a program written against `released`."""
    return [
        f"{name}{parameters} is " + (f"now {current[name] or 'not callable'}" if name in current else "gone")
        for name, parameters in released.items()
        if name not in current or not _takes_the_same_calls(parameters, current[name])
    ]


def _takes_the_same_calls(released, current):
    if not released or not current:
        return not released
    old, new = _parse(released), _parse(current)
    kept = [parameter for name, parameter in new.items() if name in old]
    positional = [name for name, parameter in old.items() if parameter.kind <= Parameter.VAR_POSITIONAL]
    required = {name for name, parameter in new.items() if _is_required(parameter)}
    return (
        [(each.name, each.kind) for each in kept] == [(each.name, each.kind) for each in old.values()]
        and list(new)[: len(positional)] == positional
        and all(name in old and _is_required(old[name]) for name in required)
    )


def _is_required(parameter):
    is_variadic = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not is_variadic


def _parse(parameters):
    return inspect.signature(eval(f"lambda {parameters[1:-1]}: None")).parameters


def _spell(parameters):
    """Without annotations or the values of defaults, which may change."""
    bare = [Parameter(p.name, p.kind, default=p.empty if p.default is p.empty else ...) for p in parameters]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def _documented_paths():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")):
        text = page.read_text(encoding="utf-8")
        for module, names in re.findall(rf"from ((?:{'|'.join(PACKAGES)})[\w.]*) import (\w[\w, ]*)", text):
            yield from (f"{module}:{name.split()[0]}" for name in names.split(","))
        for module, name in re.findall(r"`(stubble\.(?:replay|integrations\.\w+))\.(\w+)", text):
            yield f"{module}:{name}"


def _returned_records():
    """Programs read the fields of these, though no package exports their classes."""

    def inside(owner, name):
        return get_args(get_type_hints(owner)[name])[0]

    event = inside(stubble.Conversation.log, "return")
    parts = {"Cut": inside(event, "cut"), "Replacement": inside(event, "replacements")}
    return {"Edit": inside(stubble.Report, "edits"), "Event": event, **parts}


def _describe(path, value):
    yield path, _parameters(value)
    if inspect.isclass(value):
        yield from ((f"{path}.{member}", parameters) for member, parameters in _members(value))


def _members(cls):
    """Those that this project defines, on the class or on any of its bases."""
    names = {name for base in cls.__mro__ if _is_ours(base) for name in (*vars(base), *inspect.get_annotations(base))}
    if issubclass(cls, BaseModel):
        names -= set(dir(BaseSettings))
    for name in names:
        if not name.startswith("_") or name == "__call__":
            member = getattr(cls, name, None)
            yield name, _parameters(member)
            if inspect.iscoroutinefunction(member):
                yield f"{name} is async", ""


def _parameters(value):
    if inspect.isclass(value):
        # Any other class takes the parameters of a base that is not ours, and these vary with its version.
        is_record = dataclasses.is_dataclass(value) or issubclass(value, BaseModel | tuple)
        has_signature = is_record or _is_ours(value.__init__)
    else:
        has_signature = inspect.isroutine(value) and _is_ours(value)
    if not has_signature:
        return ""
    return _spell(each for each in inspect.signature(value).parameters.values() if each.name != "self")


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").partition(".")[0] in PACKAGES


def _describe_command(name, command):
    """Arguments and required options are listed as parameters, and each flag has a line of its own."""
    parameters = []
    for each in command.params:
        if each.param_type_name == "argument":
            default = Parameter.empty if each.required else ...
            parameters.append(Parameter(each.name, Parameter.POSITIONAL_OR_KEYWORD, default=default))
            flags = [each.name.upper()]
        else:
            parameters += [Parameter(each.name, Parameter.KEYWORD_ONLY)] if each.required else []
            flags = [flag if each.is_flag else f"{flag} VALUE" for flag in (*each.opts, *each.secondary_opts)]
        for flag in flags:
            yield f"{name} {flag}", ""
            if each.multiple or each.nargs == -1:
                yield f"{name} {flag} can be repeated", ""
    yield name, _spell(sorted(parameters, key=lambda parameter: parameter.kind))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _describe_command(f"{name} {word}", subcommand)


if __name__ == "__main__":
    released = read_snapshot()
    surface = current_surface(released)
    if broken := breaks(released, surface):
        raise SystemExit("\n".join(broken))
    SNAPSHOT.write_text("".join(f"{name}{parameters}\n" for name, parameters in sorted(surface.items())))
