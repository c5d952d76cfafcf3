import pytest

from marvin_watch.base.secrets import MASK, holds_key, masked

RANDOM = "q7Zk2LmX9vRt4Bn8Wc3Hs6Jd1Fy5Pa0GuEoK"


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("use ", "sk-ant-api03-" + "a" * 20, " for it"),
        ("", "sk-" + "abcd" * 8, "."),
        ("(", "ghp_" + "x" * 36, ")"),
        ("", "AKIA" + "EXAMPLE0" * 2, ""),
        ("", "AIza" + RANDOM[:35], ""),
        ("", "xoxb-" + "1234-5678-abcdef", ""),
        ("", "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl", ""),
        ("a\n", "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nabc\ndef\n-----END OPENSSH PRIVATE KEY-----", "\nb"),
        ("postgres://app:", "hunter", "@db/shop"),
        ("Authorization: Bearer ", "short", ""),
        ("DB_PASSWORD=", "correcthorse", " make"),
        ('{"api_key": "', "plain words", '"}'),
        ("the password is ", "hunter22", ", mind"),
        ("key ", "0123456789abcdef" * 4, ""),
    ],
)
def test_what_looks_like_a_secret_is_masked(before, secret, after):
    assert masked(before + secret + after) == before + MASK + after


@pytest.mark.parametrize(
    "text",
    [
        "Revert 2bafbead94b59d98999129f597b0ca029c1d2caa, of session 3839a5ea-fd7e-41de-964e-db350f649404.",
        "The token is expired, and the password: never log it. Set max_tokens=4096 and API_KEY=$API_KEY.",
        "Edit src/main/java/com/Example2/AbstractSingletonProxyFactoryBeanV2Test.java and risk-assessment-report-2026",
        "Use sk-learn-style-estimators, token = next(tokens), and https://example.org:8080/a@b",
    ],
)
def test_ordinary_words_stay(text):
    assert masked(text) == text


def test_only_an_unmistakable_shape_is_a_key():
    begin = "-----BEGIN RSA " + "PRIVATE KEY-----"
    for text in (f"{begin}\r\n{RANDOM}", f'"{begin}\\n{RANDOM}"', f"token: ghp_{RANDOM}", "AKIA" + "EXAMPLE0" * 2):
        assert holds_key(text)
    for text in (f'if line == "{begin}":', "DB_PASSWORD=hunter2", RANDOM, "sk-learn-style-estimators-for-everyone"):
        assert not holds_key(text)
