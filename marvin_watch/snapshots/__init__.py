"""What a working tree held before and after each run, what changed, and putting it back."""
