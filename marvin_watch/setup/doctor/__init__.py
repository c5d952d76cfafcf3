"""Checks of all that would otherwise fail in the night. They send nothing, launch nothing and show no secret."""
