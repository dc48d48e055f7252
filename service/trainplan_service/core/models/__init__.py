"""From a config.json to a description of the model's forward pass, which both memory and speed read."""
