"""Training, evaluating and watching a run, which is a folder."""
