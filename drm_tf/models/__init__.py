"""The backbone, the extractor and the heads."""
