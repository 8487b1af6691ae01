"""The modern model's features: extracted under LiteRT, and kept in a store that knows no labels."""
