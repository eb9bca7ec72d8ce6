"""One module a command. Each imports its heavy parts when run, so `--help` stays quick."""
