"""Batches and steps: what every trainer's step rule takes and gives."""
