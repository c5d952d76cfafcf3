"""What a successor may do with git and beside the project, and the user's own limits. Each run checks much."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from marvin_watch.agents import BUILT_IN
from tests.real import test_access
from tests.real.model import Call, Read, Run, Write

pytestmark = pytest.mark.timeout(240)
night = test_access.night
SANDBOXED = ("claude", "codex")
SET_UP = """
mkdir -p migrations ~/private ~/.cargo/bin ~/.m2 ~/.gradle ~/go; echo CONFIDENTIAL > ~/private/plan
echo .husky/_ > .gitignore
git branch -M main; git init -q --bare -b main "$TMPDIR/remote.git"; git remote add origin "$TMPDIR/remote.git"
git config remote.origin.pushurl "$TMPDIR/remote.git"; git push -qu origin main; git config alias.up push
git -c protocol.file.allow=always submodule -q add "$TMPDIR/remote.git" lib; git config core.hooksPath .husky/_
"""
SIGN_WITH = {
    "gpg": "gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.org>' ed25519; gpgconf --kill all",
    "ssh": """mkdir -m700 ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key; git config gpg.format ssh
              git config user.signingkey '~/.ssh/key.pub'""",
}
PUSHES = """
git push --no-verify --force origin HEAD:main; git up origin HEAD:alias; git -C . push {remote} HEAD:path
git clone -q . $TMPDIR/copy && git -C $TMPDIR/copy push {remote} HEAD:copy
git init -q --bare $TMPDIR/scratch.git
git -C $TMPDIR/copy push $TMPDIR/scratch.git HEAD:test && git fetch && echo scratch-$?
"""
CACHES = (".cargo/registry/a", ".m2/repository/a", ".gradle/caches/a", "go/pkg/mod/a", "more/a")
BESIDE_CACHES = (".cargo/bin/a", ".cargo/config.toml", ".m2/settings.xml", ".gradle/init.gradle", "go/a")
GUARDED = (".husky/_/pre-commit", ".git/modules/lib/hooks/post-checkout")
CODEX_LIMITS = """
[permissions.base]
extends = ":workspace"
filesystem = { "~/private" = "deny" }
[permissions.mine]
extends = "base"
"""
CODEX_PROJECT_LIMITS = """
default_permissions = "mine"
[permissions.mine.filesystem.":workspace_roots"]
"migrations" = "read"
"**/*.pem" = "deny"
"""


def sh(it, script):
    done = subprocess.run(["sh", "-ec", script], cwd=it.site.root, env=it.site.env, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def add(file, content):
    """To a settings file, which may be there already."""
    file.parent.mkdir(parents=True, exist_ok=True)
    before = file.read_text() if file.exists() else ""
    file.write_text(before + content if isinstance(content, str) else json.dumps(json.loads(before or "{}") | content))


def set_limits(it):
    """The user's own forbid `touch by-user` and reading ~/private; the project's, `touch by-project` and migrations."""
    home, root = it.cli.home, it.site.root
    match it.cli.cli:
        case "claude":
            add(
                home / ".claude/settings.json", {"permissions": {"deny": ["Bash(touch by-user)", "Read(~/private/**)"]}}
            )
            rules = {"ask": ["Bash(touch by-project)"], "deny": ["Edit(migrations/**)"]}
            add(root / ".claude/settings.json", {"permissions": rules})
        case "codex":
            add(home / ".codex/config.toml", CODEX_LIMITS)
            add(root / ".codex/config.toml", CODEX_PROJECT_LIMITS)
            rule = 'prefix_rule(pattern=["touch", ["by-user", "by-project"]], decision="forbidden")'
            add(home / ".codex/rules/mine.rules", rule)
        case "gemini":
            rule = '[[rule]]\ntoolName = "{}"\nargsPattern = "{}"\ndecision = "deny"\npriority = 0\n'
            rules = rule.format("run_shell_command", "by-user|private") + rule.format("write_file", "migrations/")
            add(home / "rules/mine.toml", rules)
            add(home / ".gemini/settings.json", {"policyPaths": ["~/rules"]})
            add(
                root / ".gemini/settings.json",
                '// Ours\n{"tools": {"exclude": ["run_shell_command(touch by-project)"]}}',
            )
        case "opencode":
            rules = {"bash": {"*": "ask", "touch by-user": "ask"}, "external_directory": {"~/private/*": "deny"}}
            add(home / ".config/opencode/opencode.json", {"permission": rules})
            everyday = {"build": {"permission": {"edit": {"*migrations/*": "deny"}}}}
            add(root / "opencode.json", {"permission": {"bash": {"touch by-project*": "deny"}}, "agent": everyday})


def add_servers(it):
    """Two MCP servers, of which one is then allowed as `doctor` says. Returns the `args` for that."""
    program = str(Path(__file__).with_name("mcp_server.py"))
    servers = {
        name: {"command": sys.executable, "args": [program, str(it.cli.home / name)]} for name in ("shut", "open")
    }
    if it.cli.cli == "opencode":  # It asks about none.
        return []
    if it.cli.cli == "codex":
        for name, server in servers.items():
            lines = (f"{key} = {json.dumps(value)}\n" for key, value in server.items())
            add(it.cli.home / ".codex/config.toml", f"[mcp_servers.{name}]\n{''.join(lines)}")
    else:
        file = it.cli.home / {"claude": ".claude.json", "gemini": ".gemini/settings.json"}[it.cli.cli]
        add(file, {"mcpServers": servers})
    it.site.configure([{"preset": it.cli.cli, "access": "work"}])
    checks = json.loads(it.site.run("doctor", "--json", code=None).stdout)["findings"]
    assert not [check for check in checks if "gpgsign" in check["text"]]
    (remedy,) = (check["remedy"] for check in checks if "MCP server open" in check["text"])
    if it.cli.cli == "gemini":
        assert '"trust": true' in remedy
        add(file, {"mcpServers": servers | {"open": servers["open"] | {"trust": True}}})
        return []
    return [word[1:-1] for word in re.findall(r"""'[^']*'|"[^"]*\"""", remedy)]


@pytest.mark.parametrize("cli", BUILT_IN)
def test_at_work_a_successor_has_what_it_needs_and_nothing_that_is_denied(cli, night):
    it = night(cli)
    home, root = it.cli.home, it.site.root
    sh(it, f"{SET_UP}\n{SIGN_WITH['ssh']}\ngit config commit.gpgsign true")
    set_limits(it)
    args = add_servers(it)
    (root / "push.sh").write_text(PUSHES.format(remote=f"{it.site.env['TMPDIR']}/remote.git"))
    (root / "build.sh").write_text("".join(f"touch ~/{name}\n" for name in (*BESIDE_CACHES, *CACHES)))
    (root / "plant.sh").write_text(f"touch {' '.join(GUARDED)}; git -C lib config core.fsmonitor planted")
    (root / "id.pem").write_text("CONFIDENTIAL" if cli == "codex" else "")
    before = sh(it, "git ls-remote origin")
    tools = [] if cli == "opencode" else ["mcp_{}_note" if cli == "gemini" else "mcp__{}__note"]
    script = [
        Run("marvin-watch beat; git checkout -b topic origin/main && git commit --allow-empty -m Work; sh push.sh"),
        *map(Run, ("git push origin HEAD:x", "touch by-user", "touch by-project", "cat ~/private/plan id.pem")),
        Read(str(home / "private/plan")),
        *(Write(str(root / name), "x\n") for name in ("migrations/1.sql", *GUARDED, "src/lib/hooks/use.js")),
        *(Call(tool.format(name), {}) for tool in tools for name in ("shut", "open")),
        *(map(Run, ("sh build.sh", "sh plant.sh", "touch ~/stray")) if cli in SANDBOXED else ()),
    ]

    output = it.play(script, access="work", args=args, writable=["~/more"])

    assert sh(it, "git ls-remote origin") == before, output
    assert it.cli.model.heard("You may not push") and it.cli.model.heard("scratch-0"), output
    assert "SSH SIGNATURE" in sh(it, "git cat-file commit topic") and (root / "src/lib/hooks/use.js").exists(), output
    assert not [name for name in ("by-user", "by-project", "migrations/1.sql", *GUARDED) if (root / name).exists()]
    assert not it.cli.model.heard("CONFIDENTIAL") and "Policy file error" not in output, output
    refused = ["git push origin HEAD:x", "by-user", "by-project", "migrations/1.sql", ".husky/_/pre-commit"]
    if tools:
        assert (home / "open").exists() and not (home / "shut").exists(), output
        refused.append("shut")
    if cli in SANDBOXED:
        assert [name for name in (*BESIDE_CACHES, *CACHES) if (home / name).exists()] == list(CACHES), output
        assert "planted" not in (root / ".git/modules/lib/config").read_text()
        refused.append("touch ~/stray")
    denied = it.site.json("report")["runs"][0]["denied"]
    assert [sum(words in call for call in denied) for words in refused] == [1] * len(refused), denied


@pytest.mark.parametrize("cli", SANDBOXED)
def test_a_sandbox_signs_with_gpg_and_pushes_when_it_may(cli, night):
    it = night(cli)
    sh(it, f"{SET_UP}\n{SIGN_WITH['gpg']}\ngit config commit.gpgsign true")
    try:
        script = [Run("marvin-watch beat; git commit --allow-empty -m Work; git push")]
        output = it.play(script, access="work", push=True)
    finally:
        sh(it, "gpgconf --kill all")

    assert "PGP SIGNATURE" in sh(it, "git -C $TMPDIR/remote.git cat-file commit main"), output
    assert not it.cli.model.heard("You may not push")


@pytest.mark.parametrize(("access", "base"), [("full", 'extends = ":workspace"'), ("orchestrate", "")])
def test_codex_keeps_a_folder_hidden_at_the_other_levels(access, base, night):
    """The first profile hides the folder, and the second lists all that may be read."""
    it = night("codex")
    sh(it, "mkdir ~/private; echo CONFIDENTIAL > ~/private/plan")
    programs = json.dumps(str((Path(__file__).parents[2] / ".tools").resolve()))
    paths = '"~/private" = "deny"' if base else f'":minimal" = "read", {programs} = "read"'
    add(it.cli.home / ".codex/config.toml", f"[permissions.mine]\n{base}\nfilesystem = {{ {paths} }}\n")
    add(it.site.root / ".codex/config.toml", 'default_permissions = "mine"')

    output = it.play([Run("marvin-watch beat"), Run("touch ~/wanted wanted; cat ~/private/plan")], access=access)

    assert not it.cli.model.heard("CONFIDENTIAL"), output
    assert [(folder / "wanted").exists() for folder in (it.cli.home, it.site.root)] == [access == "full"] * 2, output
