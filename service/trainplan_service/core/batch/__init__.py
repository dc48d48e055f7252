"""Batches, rows of data and releases: what every trainer's step rule is built from."""
