"""Stages, the loop that runs them, and what feeds it."""
