"""Translating temporal formulas (LTLf) to machines."""
