"""From logged episodes to a plan and its shaping. Nothing here can see a world."""
