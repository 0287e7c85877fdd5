"""Finding and reading skills, as leniently as the Agent Skills guide for clients advises."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from stubble.catalog.entries import Entry
from stubble.catalog.files import FRONT_MATTER, files_in, text_of
from stubble.errors import ConfigError

Warn = Callable[[str], None]

_DEEPEST = 6
_MOST_FOLDERS_WITHOUT_A_SKILL = 2000
_LONGEST_NAME = 64
_NO_SKILLS_IN = {".git", ".venv", "__pycache__", "node_modules", "venv"}
# A SKILL.md in one of a skill's own folders is a template or an example.
_RESOURCES = {"assets", "references", "scripts"}
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?![\w-]+[ \t]*:|#).*)*)", re.MULTILINE)


def by_precedence(sources: Iterable[Path]) -> list[Path]:
    """The project's skills win a clash of names, and the user's own, such as ~/.agents/skills, lose it."""

    def rank(source: Path) -> tuple[bool, bool]:
        is_users = any(folder.parent == Path.home() and folder.name[:1] == "." for folder in (source, *source.parents))
        return not source.is_relative_to(Path.cwd()), is_users

    return sorted(sources, key=rank)


def skill_files(source: Path, warn: Warn) -> Iterator[Path]:
    """`source` is a SKILL.md, or a folder with skills at any level. The nearest come first. Links are followed."""
    if source.is_file():
        yield source
        return
    level, seen, without_a_skill = [source], set[Path](), 0
    for _ in range(_DEEPEST + 1):
        below: list[Path] = []
        for folder in level:
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
            paths = _paths_in(folder, warn)
            skill = next((path for path in paths if path.name.lower() == "skill.md"), None)
            below += [path for path in paths if path.is_dir() and not (skill and path.name in _RESOURCES)]
            if skill:
                yield skill
            else:
                without_a_skill += 1
        level = below
        if not level or without_a_skill > _MOST_FOLDERS_WITHOUT_A_SKILL:
            break
    if level:
        warn(f"The search for skills in {source} stopped short of {level[0]}. Name a folder that is nearer to them.")


def read_skill(path: Path, warn: Warn) -> Entry:
    text = text_of(path)
    if not (front := FRONT_MATTER.match(text)):
        raise ConfigError(f"{path} must open with front matter: a name and a description between two lines of ---.")
    fields = _fields(front[1])
    name, description = fields.get("name") or path.parent.name, fields.get("description")
    if not isinstance(name, str) or not isinstance(description, str) or not description.strip():
        raise ConfigError(f"The front matter of {path} needs a name and a description, both of them text in YAML.")
    name = name.strip()
    if name != path.parent.name or len(name) > _LONGEST_NAME:
        warn(f"{path} is loaded as {name!r}. Name a skill as its folder, in up to {_LONGEST_NAME} characters.")
    return Entry(
        name,
        "skill",
        " ".join(description.split()),
        instructions=f"{text[front.end() :].strip()}\n\nThis skill's files are in {path.parent}",
        folder=path.parent,
        # The field guards skills with side effects, so a value that is unclear hides the skill too.
        is_hidden=str(fields.get("disable-model-invocation", "")).lower() not in ("", "false", "no", "off", "0"),
    )


def resources(skill: Entry) -> dict[str, Path]:
    """The files that the model may ask for. A skill may lie at the root of a project, so not every file is one."""
    if not skill.folder:
        return {}
    folder = skill.folder.resolve()
    paths = {path.relative_to(folder).as_posix(): path for path in files_in(folder, "*")}
    return {
        name: path
        for name, path in paths.items()
        # Another skill is loaded by its own name, and only if it is not hidden.
        if path.name.lower() != "skill.md" and (name.partition("/")[0] in _RESOURCES or name in skill.instructions)
    }


def without_clashes(skills: Iterable[Entry], warn: Warn) -> list[Entry]:
    """The first of each name."""
    kept: dict[str, Entry] = {}
    for skill in skills:
        first = kept.setdefault(skill.name.casefold(), skill)
        if first is not skill:
            warn(f"Two skills are named {skill.name!r}. {first.folder} is used, and not {skill.folder}.")
    return list(kept.values())


def _paths_in(folder: Path, warn: Warn) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.name not in _NO_SKILLS_IN)
    except OSError as error:
        warn(f"{folder} cannot be searched for skills: {error.strerror}.")
        return []


def _fields(front: str) -> dict[str, Any]:
    """Other clients take a colon in a value that is not quoted, though YAML does not."""
    fields = _mapping(front)
    if isinstance(fields.get("description"), str):
        return fields
    for field in _FIELD.finditer(front):
        name, written = field[1], field[2].strip()
        value = _mapping(field[0]).get(name)
        if not isinstance(value, str) and ":" in written and not written.startswith(("[", "{")):
            value = written
        fields[name] = value
    return fields


def _mapping(text: str) -> dict[str, Any]:
    """Empty if the text is no mapping in YAML. The parser loads on first use."""
    import yaml

    with suppress(yaml.YAMLError, RecursionError):
        # This loader builds nothing but strings, lists and dicts.
        if isinstance(fields := yaml.load(text, yaml.BaseLoader), dict):
            return fields
    return {}
