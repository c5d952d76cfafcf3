"""Keeps an orchestrator agent's memory, sees it die, alerts the human and starts a successor."""

__version__ = "0.1.0"
