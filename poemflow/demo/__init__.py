"""A digit classifier, its bundle and a stream of digits: poemflow with nothing to set up."""
