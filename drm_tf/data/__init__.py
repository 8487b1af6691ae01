"""Videos, records and the input pipeline."""
