"""Finite worlds: how their rules are written, the tables compiled from them, and the exact solver."""
