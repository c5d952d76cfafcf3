"""One night in a temporary git repository, with scripts for agents and the real product for all else."""
