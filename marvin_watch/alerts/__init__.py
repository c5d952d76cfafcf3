"""Alerts: their wording, the outbox and delivery through Apprise."""
