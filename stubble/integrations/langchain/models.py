"""What LangChain's chat models are set to send, and how to add to that. No provider's package is imported."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from cachestake.adapters.blocks import control
from offload.former_tool import former_definition
from offload.query import DESCRIPTION
from stubble.config import Config
from stubble.formats.plain import Json
from stubble.integrations.frameworks import pieces
from stubble.integrations.frameworks.pieces import Outcome, Target
from stubble.integrations.langchain.messages import MarkerStyle
from stubble.models import model_facts

_BETA_HEADER = "anthropic-beta"
# ChatAnthropic's thinking, when it is given only an effort.
_IMPLIED_THINKING = {"type": "adaptive", "display": "summarized"}


def target_of(request: ModelRequest[Any]) -> Target:
    held = ("use_previous_response_id", "previous_response_id", "conversation")
    anthropic = None
    if _package(request) == "anthropic":
        anthropic = _anthropic_settings(request)
    return Target(
        model=_model_name(request),
        tools=[_tool(tool, number) for number, tool in enumerate(request.tools)],
        max_tokens=_setting(request, "max_tokens"),
        anthropic=anthropic,
        server_history=any(_setting(request, name) for name in held),
    )


def marker_style(request: ModelRequest[Any], config: Config) -> MarkerStyle | None:
    """None for a model that takes no markers, or whose package is not known to pass them on."""
    package, facts = _package(request), model_facts(_model_name(request), config.models)
    if package == "anthropic":
        return lambda ttl: {"cache_control": control(ttl)}
    if package == "openai" and facts.takes_breakpoints:
        return lambda ttl: {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return None


def with_additions(request: ModelRequest[Any], outcome: Outcome[Any]) -> ModelRequest[Any]:
    settings = dict(request.model_settings)
    tools = [tool for tool in request.tools if _name(tool) not in outcome.withheld]
    if outcome.has_former_tool:
        tools = list(map(_as_it_began, tools))
    if outcome.body:
        # The model's own `thinking` would win over a plain setting.
        settings["extra_body"] = (_setting(request, "extra_body") or {}) | outcome.body
    if outcome.betas:
        # A header would replace the betas that ChatAnthropic works out for itself, so all go in its list.
        headers = _setting(request, "extra_headers") or {}
        given = [*_betas_in(_setting(request, "default_headers") or {}), *_betas_in(headers)]
        settings["betas"] = list(dict.fromkeys([*(_setting(request, "betas") or ()), *given, *outcome.betas]))
        settings["extra_headers"] = {name: value for name, value in headers.items() if name.lower() != _BETA_HEADER}
    if outcome.tools_marker and _package(request) == "anthropic":
        tools[-1] = _marked(tools[-1], {"cache_control": control(outcome.tools_marker)})
    return request.override(model_settings=settings, tools=tools)


def _as_it_began(tool: BaseTool | Json) -> BaseTool | Json:
    if not isinstance(tool, BaseTool) or tool.description != DESCRIPTION:
        return tool
    former = former_definition()
    return tool.model_copy(update={"description": former["description"], "args_schema": former["input_schema"]})


def _name(tool: BaseTool | Json) -> Any:
    if isinstance(tool, BaseTool):
        return tool.name
    return _tool(tool, 0)["name"]


def _marked(tool: BaseTool | Json, marker: Json) -> BaseTool | Json:
    """A deferred tool is not in the prompt, so it takes no marker."""
    if isinstance(tool, BaseTool):
        extras = tool.extras or {}
        if not extras.get("defer_loading"):
            return tool.model_copy(update={"extras": extras | marker})
    elif not tool.get("defer_loading"):
        return tool | marker
    return tool


def _betas_in(headers: Json) -> list[str]:
    values = (value for name, value in headers.items() if name.lower() == _BETA_HEADER)
    return [beta.strip() for value in values for beta in value.split(",")]


def _package(request: ModelRequest[Any]) -> str:
    """Empty for a configurable model, whose provider is chosen only when it is called."""
    model: object = request.model
    if isinstance(model, RunnableBinding):
        model = model.bound
    if not isinstance(model, BaseChatModel):
        return ""
    return model.get_lc_namespace()[-1]


def _model_name(request: ModelRequest[Any]) -> str:
    names = (_setting(request, name) for name in ("model", "model_name", "model_id"))
    return next((name for name in names if name and isinstance(name, str)), "")


def _setting(request: ModelRequest[Any], name: str) -> Any:
    model = request.model
    keywords = getattr(model, "model_kwargs", None) or {}
    return request.model_settings.get(name) or keywords.get(name) or getattr(model, name, None)


def _anthropic_settings(request: ModelRequest[Any]) -> Json:
    thinking = getattr(request.model, "thinking", None) or _setting(request, "thinking") or None
    if thinking is None and _setting(request, "reasoning_effort"):
        thinking = _IMPLIED_THINKING
    return {
        "thinking": thinking,
        "cache_control": _setting(request, "cache_control"),
        "context_management": _setting(request, "context_management"),
        **(_setting(request, "extra_body") or {}),
    }


def _tool(tool: BaseTool | Json, number: int) -> Json:
    if not isinstance(tool, BaseTool):
        return {"name": tool.get("function", {}).get("name") or f"tool {number}", **tool}
    schema = None
    if tool.args_schema:
        schema = convert_to_openai_tool(tool)["function"].get("parameters")
    return pieces.tool(tool.name, tool.description, schema) | (tool.extras or {})
