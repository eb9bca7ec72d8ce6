"""The stages of `fit`. Each adds its files to the draft, and `run` takes them in order."""
