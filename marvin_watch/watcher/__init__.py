"""The shell around the policy: file events, deadlines, the clock and saved state."""
