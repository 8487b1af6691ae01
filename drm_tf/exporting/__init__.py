"""Writing a model for use elsewhere: as a SavedModel, and as LiteRT graphs."""
