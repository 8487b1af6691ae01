"""Scores, reports and costs."""
