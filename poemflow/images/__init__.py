"""One decoder for every way in, and the sets of images and labels that users name."""
