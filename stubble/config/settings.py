"""`Config`, and the messages that say which of its settings is wrong."""

import difflib
import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from masking import Bands, Kind, Policy
from offload.backends.directory import DEFAULT_MAX_AGE_DAYS, DEFAULT_MAX_TOTAL_BYTES, default_path
from offload.preview import DEFAULT_PREVIEW_CHARS
from offload.store import DEFAULT_MAX_BYTES, DEFAULT_MAX_FILES
from stubble.config.spellings import (
    BandShares,
    Bytes,
    Choice,
    Days,
    ModelTables,
    Names,
    OptionalShareOrSize,
    OptionalSize,
    Patterns,
    Share,
    Size,
    TtlChoice,
    plain_choice,
)
from stubble.config.variables import check_variables, variables
from stubble.errors import ConfigError
from stubble.models import check_overrides
from stubble.notes import SUMMARY_INSTRUCTIONS
from stubble.presets import LOWEST_OFFLOAD_OVER, OFFLOAD_OVER, PRESETS
from stubble.settings_file import find_settings, user_file, user_settings


def _check_bands(bands: Bands) -> Bands:
    for name, pressure in asdict(bands).items():
        if not 0 < pressure <= 1:
            raise ValueError(f"{name} is {pressure}, and must be a share of the budget, such as 0.6")
    return bands


def _check_tokenizer(tokenizer: Any) -> Any:
    if not callable(tokenizer) and tokenizer not in ("estimate", "o200k_base"):
        raise ValueError("it must be 'estimate', 'o200k_base' or, in code, a function that counts the tokens of a text")
    return tokenizer


def _check_observations(pattern: str) -> str:
    if pattern.strip().lower() in ("auto", "off"):
        return pattern.strip().lower()
    try:
        matches_everything = re.match(pattern, "") is not None
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"it must be 'auto', 'off' or a regular expression ({error})") from None
    if matches_everything:
        raise ValueError("the pattern matches an empty text, so it would take a person's message for a tool's output")
    return pattern


def _expand_home(directory: Path) -> Path:
    try:
        return directory.expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder for {directory.parts[0]}") from None


def _check_redis_url(url: str | None) -> str | None:
    if url and not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("redis_url must start with redis://, rediss:// or unix://")
    return url


_Tokenizer = Annotated[Literal["estimate", "o200k_base"] | Callable[[str], int], PlainValidator(_check_tokenizer)]


class Config(BaseSettings):
    """`docs/settings.md` explains each setting."""

    model_config = SettingsConfigDict(
        env_prefix="STUBBLE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
    )

    preset: Choice[Literal["default", "thrifty", "careful"]] = "default"
    budget: OptionalSize = None
    compacts_at: OptionalSize = None
    tokenizer: Choice[_Tokenizer] = "estimate"
    models: Annotated[ModelTables, AfterValidator(check_overrides)] = {}

    offload_over: Size = Field(OFFLOAD_OVER, ge=LOWEST_OFFLOAD_OVER)
    offload_reads_over: Size = Field(0, ge=0)
    tool_offload_over: dict[str, Annotated[Size, Field(ge=LOWEST_OFFLOAD_OVER)]] = {}
    parallel_budget: Size = Field(32_000, gt=0)
    preview_chars: Size = Field(DEFAULT_PREVIEW_CHARS, ge=100)
    notice: bool = True
    retrieval: Choice[Literal["auto", "tool", "path"]] = "auto"

    bands: Annotated[BandShares, AfterValidator(_check_bands)] = Bands()
    tool_bands: dict[str, Annotated[Share, Field(gt=0, le=1)]] = {}
    clear_at_least: OptionalShareOrSize = None
    keep: Size = Field(Policy.keep, ge=0)
    spare: Share = Field(Policy.spare, ge=0, le=1)
    exclude_tools: Names = ()
    pin: Patterns = ()
    tool_kinds: dict[str, Choice[Kind]] = {}
    thinking: Choice[Literal["drop", "strip", "preserve"]] = "drop"
    clearing: Choice[Literal["client", "server"]] = "client"
    server_compaction: bool = False
    summary_instructions: str = Field(SUMMARY_INSTRUCTIONS, min_length=1, repr=False)

    ttl: TtlChoice[Literal["auto", "5m", "1h", "off"]] = "auto"

    directory: Annotated[Path, AfterValidator(_expand_home)] = Field(default_factory=default_path)
    redis_url: Annotated[str | None, AfterValidator(_check_redis_url)] = Field(None, repr=False)
    max_bytes: Bytes = Field(DEFAULT_MAX_BYTES, gt=0)
    max_files: Size = Field(DEFAULT_MAX_FILES, gt=0)
    max_total_bytes: Bytes = Field(DEFAULT_MAX_TOTAL_BYTES, gt=0)
    max_age_days: Days = Field(DEFAULT_MAX_AGE_DAYS, gt=0)
    max_memory_bytes: Bytes = Field(300_000_000, gt=0)

    mode: Choice[Literal["on", "shadow", "off"]] = "on"
    holdout: Share = Field(0, ge=0, le=1)
    record: bool = False
    skip_repeats: bool = True
    keep_names: Size = Field(200, ge=0)
    keep_files: bool = False
    recap: Share = Field(0.33, ge=0, le=0.5)
    observations: Annotated[str, AfterValidator(_check_observations)] = "auto"

    if not TYPE_CHECKING:  # Type checkers keep the signature that the fields give.

        def __init__(self, **settings: Any) -> None:
            check_variables(Config.model_fields)
            try:
                super().__init__(**settings)
            except ValidationError as error:
                raise ConfigError("\n".join(_explain(problem, settings) for problem in error.errors())) from None
            except SettingsError as error:
                name = next((name for name in Config.model_fields if f'"{name}"' in str(error)), "")
                message = f"Setting '{name}' (STUBBLE_{name.upper()}): a table must be written as JSON"
                raise ConfigError(message) from None

    def replace(self, **settings: Any) -> "Config":
        """A copy with other values for some settings."""
        kept = dict(self)
        if "preset" in settings:  # What the old preset gave must not override the new one.
            for name in {name for preset in PRESETS.values() for name in preset}:
                if kept[name] == PRESETS[self.preset].get(name, Config.model_fields[name].default):
                    del kept[name]
        if isinstance(settings.get("bands"), dict):
            settings["bands"] = asdict(self.bands) | settings["bands"]
        return Config(**{**kept, **settings})

    @property
    def policy(self) -> Policy:
        return Policy(self.bands, self.keep, self.clear_at_least, self.spare, self.keep_files, self.tool_bands)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        files = [InitSettingsSource(settings_cls, settings) for _, settings in file_settings()]
        return init_settings, env_settings, *files

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, settings: dict[str, Any]) -> dict[str, Any]:
        preset = plain_choice(str(settings.get("preset")))
        return {**PRESETS.get(preset, {}), **settings}

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_a_switch(cls, value: Any, info: ValidationInfo) -> Any:
        name = info.field_name or ""
        # pydantic would read `budget = true` as one token.
        if isinstance(value, bool) and cls.model_fields[name].annotation is not bool:
            raise ValueError(f"it is not a switch, so it cannot be {value}")
        return value

    @model_validator(mode="after")
    def _check_together(self) -> "Config":
        if self.redis_url and self.retrieval == "path":
            raise ValueError('retrieval="path" needs local files, so it cannot be used with redis_url')
        if self.server_compaction and self.clearing != "server":
            raise ValueError('server_compaction needs clearing="server"')
        return self


def file_settings() -> list[tuple[str | None, dict[str, Any]]]:
    """The project's file and then the user's, each with its settings. The first wins."""
    try:
        return [find_settings(), (user_file(), user_settings())]
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _explain(problem: Any, from_code: dict[str, Any]) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"Wrong settings: {message}."
    name = str(problem["loc"][0])
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        message = "there is no such setting"
        if len(problem["loc"]) == 1 and (close := difflib.get_close_matches(name, Config.model_fields, n=1)):
            message += f"; did you mean '{close[0]}'?"
    # A URL may hold a password, whichever setting it was put in.
    elif problem["type"] != "value_error" and name != "redis_url" and "://" not in repr(problem["input"]):
        message += f", not {problem['input']!r:.80}"
    keys = [str(key) for key in problem["loc"]]
    # The checks of a whole table begin their message with the key that is wrong.
    inner = keys[1] if len(keys) > 1 else re.split(r" is |\.\w+: ", message)[0]
    return f"Setting '{'.'.join(keys)}'{_source(name, inner, from_code)}: {message}"


def _source(name: str, inner: str, from_code: dict[str, Any]) -> str:
    """Where the value that counts came from. Each key of a table may come from a different place."""
    sources = [
        ("", from_code),
        (f" (STUBBLE_{name.upper()})", EnvSettingsSource(Config)()),
        *((f" in {path}", settings) for path, settings in file_settings()),
    ]
    given = [(where, values[name]) for where, values in sources if name in values]
    if not given:
        return ""
    holding = [where for where, value in given if not isinstance(value, dict) or inner in value]
    where = holding[0] if holding else given[0][0]
    nested = f"STUBBLE_{name}__{inner}".upper()
    if where and nested in variables():
        return f" ({nested})"
    return where
