"""The model vendors' variables: where requests go, and the credential that belongs there."""

import os

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli, Endpoint, addresses_of

# Those with no CLI of their own here.
_VENDORS = (
    *("OPENROUTER", "AI_GATEWAY", "XAI", "GROQ", "MISTRAL", "DEEPSEEK", "TOGETHER", "FIREWORKS", "CEREBRAS"),
    *("COHERE", "PERPLEXITY", "MOONSHOT", "DASHSCOPE"),
)
PREFIXES = ("ANTHROPIC", "OPENAI", "AZURE", "AWS", "GOOGLE", "VERTEX", "CLOUDSDK", *_VENDORS)
# They hold no secret: a region, a project, a profile, the path of a file.
CLOUD_SETTINGS = (
    *("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"),
    *("CLOUD_ML_REGION", "VERTEX_REGION_*", "VERTEX_LOCATION", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_LOCATION"),
)


def endpoints() -> list[Endpoint]:
    """All of them for every successor, because one CLI may read another vendor's variables."""
    return [
        *(endpoint for cli in agents.built_in() for endpoint in cli.endpoints),
        Endpoint((*addresses_of("AZURE_OPENAI"), "AZURE_RESOURCE_NAME"), ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY")),
        *(Endpoint(addresses_of(vendor), (f"{vendor}_API_KEY",)) for vendor in _VENDORS),
    ]


def keys_in_shell(cli: AgentCli) -> list[str]:
    """The API keys that it would use here, and that a successor gets only by `pass_env`."""
    withheld = {*cli.api_keys, *(name for endpoint in endpoints() for name in endpoint.credentials)}
    own = {*cli.api_keys, *cli.account_variables, *(name for each in cli.endpoints for name in each.credentials)}
    return sorted(filter(os.environ.get, own & withheld))
