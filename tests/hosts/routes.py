"""How LiteLLM is told to reach each fake."""

from tests.integrations.framework_plays import read_file, write_file

PROVIDERS = {"anthropic": "anthropic", "openai-chat": "openai", "openai-responses": "openai"}
TOOLS = [
    {"type": "function", "function": {"name": tool.__name__, "parameters": {"type": "object", "properties": {}}}}
    for tool in (read_file, write_file)
]


def route(api):
    if api.format == "bedrock":
        keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused", "aws_region_name": "us-east-1"}
        return {"model": f"bedrock/converse/{api.model}", "aws_bedrock_runtime_endpoint": api.base_url, **keys}
    return {"model": f"{PROVIDERS[api.format]}/{api.model}", "api_base": api.base_url, "api_key": "unused"}
