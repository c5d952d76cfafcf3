"""The handoff: what a successor needs, in the order it needs it, within a size budget."""
