"""What works in the shell is carried into the service or named, and no secret is written."""

import pytest

from tests.support.site import Site

PLAIN = {
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "AWS_REGION": "eu-west-1",
    "AWS_PROFILE": "night",
    "CLAUDE_CODE_USE_VERTEX": "1",
    "CLOUD_ML_REGION": "global",
    "ANTHROPIC_VERTEX_PROJECT_ID": "shop",
    "ANTHROPIC_BASE_URL": "https://a-gateway-with-a-long-name.example/v1",
    "ALL_PROXY": "socks5://proxy:1080",
    "no_proxy": "localhost",
    "NODE_EXTRA_CA_CERTS": "/etc/ca.pem",
    "SSL_CERT_FILE": "/etc/ca.pem",
}
SECRET = {
    "HTTPS_PROXY": "http://ana:hunter2@proxy:3128",
    "http_proxy": "ana:hunter2@proxy:3128",
    "AWS_SECRET_ACCESS_KEY": "hunter2",
    "CLAUDE_CODE_OAUTH_TOKEN": "hunter2",
    "GROQ_BASE_URL": "https://g/?k=hunter2",
    "XAI_BASE_URL": "https://g.example/hunter2hunter2hunter2/v1",
    "ANTHROPIC_CUSTOM_HEADERS": "Key: hunter2",
    "OPENAI_API_KEY": "hunter2",
    "OPENAI_BASE_URL": "https://stays-with-its-key.example",
}


@pytest.mark.parametrize("form", ["systemd", "launchd"])
def test_each_variable_is_either_carried_or_named(form, tmp_path):
    site = Site(tmp_path / "shop")
    site.configure([{"preset": "codex", "pass_env": ["OPENAI_API_KEY"]}])

    done = site.run("service", "install", "--print", "--for", form, **PLAIN, **SECRET, EDITOR="vi", CLAUDECODE="1")

    assert [name for name in {**PLAIN, **SECRET} if name in done.stdout] == list(PLAIN)
    assert f"shell: {', '.join(sorted(SECRET))}." in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
