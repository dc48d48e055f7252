"""The calls that need no model: the batch, the accumulation for a target, and the quick batch size."""
