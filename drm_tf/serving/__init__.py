"""Exporting a model, and using the export."""
