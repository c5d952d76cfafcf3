"""The agent CLIs."""
