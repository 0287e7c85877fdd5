"""mini-swe-agent in its text mode. Needs mini-swe-agent and ANTHROPIC_API_KEY.

The model's commands run on this machine, in the current folder, without asking.
"""

from minisweagent.agents.default import DefaultAgent
from minisweagent.config import get_config_from_spec
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel

from stubble import Config
from stubble.integrations.litellm import StubbleCallback


def main() -> None:
    StubbleCallback(Config(budget=30_000)).install()
    settings = get_config_from_spec("default.yaml")
    model = LitellmTextbasedModel(
        model_name="anthropic/claude-opus-5-6", cost_tracking="ignore_errors", **settings["model"]
    )
    agent = DefaultAgent(model, LocalEnvironment(), **settings["agent"])
    print(agent.run("Say what the files in this folder are for. Change nothing.")["submission"])


if __name__ == "__main__":
    main()
