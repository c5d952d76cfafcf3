"""Which account, model and endpoint a CLI uses, from how it is started."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli, Endpoint, addresses_of, with_value_apart
from marvin_watch.base.death import Account

_CHOSEN_FOR_IT = ("default", "auto", "best")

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


def account_of(cli: AgentCli, env: Mapping[str, str], argv: Sequence[str]) -> Account:
    """The same on every machine that is set up alike, so that a limit can travel."""
    model = _model(cli, env, argv)
    marks = [f"{name}={env[name]}" for name in sorted(cli.account_variables) if env.get(name)]
    if (folder := _portable(cli.sign_in_folder(env))) != _portable(cli.sign_in_folder({})):
        marks.append(folder)
    if model and "/" in model:  # PROVIDER/MODEL, and each provider keeps its own count.
        marks.append(model.partition("/")[0])
    # Too short to give a credential away, and long enough to tell a few accounts apart.
    digest = hashlib.sha256(os.fsencode("\0".join(marks))).hexdigest()[:8] if marks else ""
    return Account(cli.name, digest, model)


def _model(cli: AgentCli, env: Mapping[str, str], argv: Sequence[str]) -> str | None:
    words = with_value_apart(argv, "--model")
    named = [env.get(cli.model_variable, ""), *(value for flag, value in pairwise(words) if flag in ("--model", "-m"))]
    found = re.match(r"[a-z0-9][a-z0-9./:_-]{0,63}", named[-1].lower())
    return found[0] if found and not found[0].startswith(_CHOSEN_FOR_IT) else None


def _portable(folder: Path) -> str:
    folder, home = (Path(os.path.realpath(os.path.expanduser(path))) for path in (folder, "~"))
    return (folder.relative_to(home) if folder.is_relative_to(home) else folder).as_posix()


# The model vendors' variables: where requests go, and the credential that belongs there.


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
