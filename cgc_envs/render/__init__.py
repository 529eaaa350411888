"""Pictures of worlds, machines and beliefs. Only this package and the solver see hidden state."""
