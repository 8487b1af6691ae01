"""The rows of the paper's tables, and their statistics."""
