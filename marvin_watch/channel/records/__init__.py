"""Every kind of record: its fields in file order, its signed text, its author and its path."""
