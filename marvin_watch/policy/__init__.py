"""The verdict, and what to do about it. Pure: no I/O and no clock."""
