"""Temporal formulas (LTLf) as machines: their syntax, decision diagrams, and the translation."""
