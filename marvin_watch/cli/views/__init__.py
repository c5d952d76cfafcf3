"""What `status`, `history` and `doctor` show: in colour on a terminal, and as plain text anywhere else."""
