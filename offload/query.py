"""The arguments of the retrieval tool, and its definition."""

import re
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema, model_validator

from offload.errors import LimitExceeded, StubbleError
from offload.json_shape import parse_json
from offload.references import parse_references
from offload.text import fragment
from offload.tool_name import TOOL_NAME

_LINE_RANGE = re.compile(
    r"""[\s\[("']*(?:lines? ?|pages? ?|l)?(\d{1,12})(?:\s*([-:,\u2013]|\.\.|to)\s*l?(\d{1,12}|end)?)?[\s\])"']*"""
)
_MOST_REFS = 20

DESCRIPTION = (
    "Read back tool results and earlier messages that were replaced by a stub, preview or note holding ref=<id>. "
    "With no ref, search or grep looks through all of them. Give only a ref to read one from the start. "
    "Each answer says how to continue."
)


class BadQuery(StubbleError):
    """The arguments cannot be answered. The message says what to change."""


def _line_range(value: Any) -> Any:
    if isinstance(value, tuple | list) and len(value) == 1:
        value = value[0]
    if type(value) is int and value > 0:
        value = (value, value)
    if isinstance(value, str) and (match := _LINE_RANGE.fullmatch(value[:60].lower())):
        first, separator, last = match.groups()
        if not separator:
            value = (int(first), int(first))
        elif last in (None, "end"):
            value = (int(first), None)
        else:
            value = (int(first), int(last))
    if value is not None and not (isinstance(value, tuple | list) and len(value) == 2):
        raise ValueError('give a range such as "120-180"')
    return value


def _joined(value: Any) -> Any:
    """A model may give several references as a list."""
    if isinstance(value, list | tuple):
        return " ".join(map(str, value))
    return value


LineRange = Annotated[tuple[int, int | None] | None, BeforeValidator(_line_range), WithJsonSchema({"type": "string"})]


class Query(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    ref: Annotated[str, BeforeValidator(_joined)] = Field("", description="The id after ref=, or several ids.")
    search: str = Field("", max_length=2000, description="Words, a name or a quote. The best matches come first.")
    lines: LineRange = Field(None, description='Lines to show or search, such as "120-180" or "120-".')
    grep: str = Field("", max_length=1000, description="A regular expression to search for.")
    context: int = Field(2, ge=0, description="Lines to show around each match.")
    offset: int = Field(0, ge=0, le=10**12, description="The character to start from, for paging through long lines.")
    query: str = Field("", max_length=300, description="A JMESPath query, for JSON or CSV: items[?id==`7`].name")
    pages: LineRange = Field(None, description='Pages of a PDF, such as "3-5".')
    source: bool = Field(False, description="Show HTML as it came.")

    @model_validator(mode="before")
    @classmethod
    def _skip_blanks(cls, arguments: Any) -> Any:
        """Models often fill in every argument, leaving the ones that they do not mean null or empty."""
        if not isinstance(arguments, dict):
            return arguments
        given = {name: value for name, value in arguments.items() if value not in (None, "", [])}
        if str(given.get("search")).isspace():
            del given["search"]
        return given

    @model_validator(mode="after")
    def _check_purpose(self) -> "Query":
        if not self.ref.strip() and not self.search.strip() and not self.grep:
            raise ValueError("give a ref to read, or search or grep to look through everything")
        if self.search and (self.grep or self.query):
            raise ValueError("search goes with neither grep nor query")
        return self

    @property
    def refs(self) -> list[str]:
        refs = parse_references(self.ref)
        if len(refs) > _MOST_REFS:
            raise BadQuery(
                f"One call can read at most {_MOST_REFS} references. Use search or grep to look through more."
            )
        return refs

    @classmethod
    def parse(cls, arguments: Any) -> "Query":
        """Take the arguments of a call, as a mapping or as JSON text."""
        try:
            return cls.model_validate(parse_json(arguments) if isinstance(arguments, str) else arguments)
        except ValidationError as error:
            problems = [f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors()[:3]]
        except (ValueError, LimitExceeded):
            problems = ["they are not a JSON object"]
        usage = f"{TOOL_NAME} takes ref, search or grep, and optionally lines, context, offset, query or pages"
        raise BadQuery(f"Bad arguments ({fragment('; '.join(problems), 400)}). {usage}.")


def tool_definition() -> dict[str, Any]:
    """Changing this text rewrites every user's cache and invalidates their thinking. `former_tool.py` prevents that."""
    properties = {name: {"type": kind, "description": text} for name, kind, text in _parameters()}
    return {
        "name": TOOL_NAME,
        "description": DESCRIPTION,
        "input_schema": {"type": "object", "properties": properties, "required": []},
    }


@cache
def _parameters() -> list[tuple[str, str, str]]:
    properties = Query.model_json_schema()["properties"]
    return [(name, field["type"], field["description"]) for name, field in properties.items()]
