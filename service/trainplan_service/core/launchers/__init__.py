"""The files of launchers, sharding engines and schedulers, which go beside a trainer's own."""
