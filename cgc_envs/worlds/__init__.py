"""Each world's rules in plain Python, the tables compiled from them, and the exact solver."""
