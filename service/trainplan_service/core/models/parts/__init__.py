"""What models are made of. Each part follows its forward pass in transformers, one operation at a time."""
