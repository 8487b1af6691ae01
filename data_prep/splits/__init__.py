"""Folds, and the copies that must stay on one side of them."""
