"""Many-seed experiments and their figures."""
