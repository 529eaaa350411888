"""From logged episodes to where things probably are."""
