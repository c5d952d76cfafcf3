"""The rules, told as timelines."""
