"""Videos and masks in, records out."""
