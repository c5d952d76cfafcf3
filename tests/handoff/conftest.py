from tests.hooks.conftest import holder, launched, session  # noqa: F401
