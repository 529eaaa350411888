"""Gymnasium, vector and PettingZoo faces over a world's tables."""
