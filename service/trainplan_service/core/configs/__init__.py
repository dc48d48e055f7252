"""What the readers and writers of config files are built from. Nothing here knows a trainer or a launcher."""
