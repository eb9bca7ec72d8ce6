"""Turns a model and sample images into a bundle."""
