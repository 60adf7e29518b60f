"""One module for each stored result: its slots, and nothing else."""
