"""Any other program, through the variables from which the providers' SDKs take their base URL."""

from stubble.integrations.proxy.clients.launch import Launch
from stubble.integrations.proxy.routes import ANTHROPIC, GEMINI, OPENAI

_VARIABLES = {
    "ANTHROPIC_BASE_URL": (ANTHROPIC, ""),
    "OPENAI_BASE_URL": (OPENAI, "/v1"),
    "GOOGLE_GEMINI_BASE_URL": (GEMINI, ""),
}


def point(launch: Launch) -> None:
    for variable, (provider, base_path) in _VARIABLES.items():
        own = launch.environment.get(variable)
        launch.environment[variable] = launch.stand_in_for(own, provider.choose, base_path)
