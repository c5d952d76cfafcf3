"""An existing store with a compare-and-swap, which a synced folder lacks."""
