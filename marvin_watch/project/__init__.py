"""A project's local side: where it is, its settings, its keys and whom it trusts."""
