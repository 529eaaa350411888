"""From a map and a belief to where to go next."""
