"""Measurements, which `make bench` runs and `make test` never does."""
