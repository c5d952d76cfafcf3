"""Ferryman's format and nothing else: records, timestamps, signatures, roster, tasks."""
