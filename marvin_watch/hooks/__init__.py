"""The agent CLIs' hook payloads and settings files."""
