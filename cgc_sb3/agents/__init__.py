"""Learners that can be used on their own, as SB3 classes are."""
