"""The method itself: arrays in, arrays out, with the model as a callable."""
