"""Successors as processes: presets, launch, supervision."""
