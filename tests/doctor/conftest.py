import json

import pytest

from marvin_watch.cli.main import main


@pytest.fixture
def doctor(site, monkeypatch, capsys):
    """Call it with a check's name for that check's findings, as "level: text remedy"."""
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", site.env["HOME"])
    monkeypatch.setenv("PATH", str(site.root / "bin"))
    monkeypatch.setattr("marvin_watch.setup.doctor.sharing.SECONDS_TO_ARRIVE", 30)

    def examine(*checks):
        code = main(["-C", str(site.root), "doctor", "--json"])
        findings = json.loads(capsys.readouterr().out)["findings"]
        assert code == any(each["level"] == "fault" for each in findings)
        assert all(each["remedy"] for each in findings if each["level"] in ("fault", "warning"))
        return "\n".join(
            f"{each['level']}: {each['text']} {each['remedy']}" for each in findings if each["check"] in checks
        )

    return examine
