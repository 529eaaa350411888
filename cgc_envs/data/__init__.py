"""Logged episodes, and the readers of logs."""
