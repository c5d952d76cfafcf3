"""Errors, time and safe text: what every layer needs."""
