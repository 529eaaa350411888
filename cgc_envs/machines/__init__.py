"""Reward machines: formulas, files, analysis and learning."""
