"""Reading a config file: its text is parsed into a `Source`, from which a reader fills a `Reading`."""
