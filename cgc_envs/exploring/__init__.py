"""A logger that seeks what it has not seen. `logger.py` runs it, and `explorer.py` decides where it goes."""
