"""The model that a log shows of its world, and the checks of what that model assumes."""
