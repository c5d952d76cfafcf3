"""Marvin: the brief, the lease and the handoff."""
