"""The makers' agent programs, set up as a user who has just signed in, but against a mock model."""

import json
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from tests.real.model import Call, Model, Refuse

PROGRAMS = Path(__file__).parents[2] / ".tools/agents/node_modules/.bin"

_CODEX_CONFIG = """\
model_provider = "mock"
check_for_update_on_startup = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
experimental_bearer_token = "dummy"
wire_api = "responses"

[analytics]
enabled = false

[features]
plugins = false
apps = false
daemon_auto_start = false
daemon_updates = false
"""


class Agent(NamedTuple):
    cli: str
    model: Model
    home: Path
    env: dict[str, str]  # All of it: never add `os.environ`.


def bare_environment(home: Path) -> dict[str, str]:
    """A whole environment, with nothing of the machine's in it. `home/bin` is in its PATH."""
    node = shutil.which("node")
    assert node and PROGRAMS.is_dir(), "Install Node.js 20 or later, then run `make test-real`."
    for folder in ("tmp", "bin"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    # A link, because Node's own folder may hold the machine's agents.
    if not (home / "bin/node").exists():
        (home / "bin/node").symlink_to(node)
    folders = [PROGRAMS, home / "bin", "/usr/bin", "/bin"]
    return {"HOME": str(home), "TMPDIR": str(home / "tmp"), "PATH": ":".join(map(str, folders))}


def sign_in(cli: str, home: Path, url: str, *, own_model: bool = False) -> dict[str, str]:
    """Point a CLI at the mock, and return the variables that it needs. Grants no permissions.

    With `own_model` Codex and Gemini CLI pick a current model. Codex's has a tool for edits, and calls every tool from
    JavaScript. Gemini CLI then gives up at a limit in a terminal, where with the older model it retries without end.
    """
    match cli:
        case "claude":
            return {
                "ANTHROPIC_BASE_URL": url,
                "CLAUDE_CODE_OAUTH_TOKEN": "dummy",  # A subscription: only that has usage limits.
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }
        case "codex":
            model = "" if own_model else 'model = "mock-model"\n'
            _write(home / ".codex/config.toml", model + _CODEX_CONFIG.format(url=url))
            return {}
        case "gemini":
            settings = {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "model": {"name": "pro" if own_model else "gemini-2.5-pro"},
                "ui": {"showSpinner": False},
                # In a terminal of its own, a quick command loses its output when the machine is busy.
                "tools": {"shell": {"enableInteractiveShell": False}},
                "privacy": {"usageStatisticsEnabled": False},
            }
            _write(home / ".gemini/settings.json", json.dumps(settings))
            return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}
        case "opencode":
            provider = {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}}
            config = {"model": "anthropic/claude-sonnet-4-5", "provider": provider, "autoupdate": False}
            _write(home / ".config/opencode/opencode.json", json.dumps(config))
            _write(home / ".local/state/opencode/kv.json", json.dumps({"animations_enabled": False}))
            return {"OPENCODE_DISABLE_MODELS_FETCH": "1"}
    raise ValueError(cli)


def trust(cli: str, home: Path, project: Path) -> None:
    """Answer what a CLI asks when it is first started in a project. opencode asks nothing."""
    match cli:
        case "claude":
            state = {"hasCompletedOnboarding": True, "projects": {str(project): {"hasTrustDialogAccepted": True}}}
            _write(home / ".claude.json", json.dumps(state))
        case "codex":
            with open(home / ".codex/config.toml", "a") as config:
                config.write(f'[projects."{project}"]\ntrust_level = "trusted"\n')
        case "gemini":
            _write(home / ".gemini/trustedFolders.json", json.dumps({str(project): "TRUST_FOLDER"}))


def question(cli: str, text: str, labels: tuple[str, ...] = ("Red", "Blue")) -> Call:
    """The model asks the human to choose."""
    options = [{"label": label, "description": label} for label in labels]
    tool, more = {
        "claude": ("AskUserQuestion", {"multiSelect": False}),
        "codex": ("request_user_input", {"id": "choice"}),
        "gemini": ("ask_user", {"type": "choice"}),
        "opencode": ("question", {}),
    }[cli]
    return Call(tool, {"questions": [{"question": text, "header": "Choice", "options": options, **more}]})


def usage_limit(cli: str, resets_at: int) -> Refuse:
    """Our imitation of the vendor saying that the allowance is spent until `resets_at`, in epoch seconds."""
    wait = resets_at - int(time.time())
    if cli == "codex":
        error = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at}
        return Refuse(429, {"error": error})
    if cli == "gemini":
        message = f"You have exhausted your capacity on this model. Your quota will reset after {wait}s."
        details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{wait}s"}]
        return Refuse(429, {"error": {"code": 429, "message": message, "details": details}})
    headers = {
        "retry-after": str(wait),
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": str(resets_at),
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    }
    message = "This request would exceed your account's rate limit. Please try again later."
    return Refuse(429, {"type": "error", "error": {"type": "rate_limit_error", "message": message}}, headers)


def full_context(cli: str) -> Refuse:
    """Our imitation of the vendor saying that the conversation no longer fits."""
    if cli == "codex":
        error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}
        return Refuse(200, {"type": "response.failed", "response": {"error": error}})
    if cli == "gemini":
        message = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
        return Refuse(400, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})
    message = "prompt is too long: 1200000 tokens > 1000000 maximum"
    return Refuse(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
