"""CheckConfig: a file's format is detected, its settings are resolved, and the run is estimated."""
