"""One module for each language that configs are written in. Each bounds the work that its library may do."""
