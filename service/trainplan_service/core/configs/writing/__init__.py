"""Writing a config file: a writer turns the `Draft` of a `Launch` into text."""
