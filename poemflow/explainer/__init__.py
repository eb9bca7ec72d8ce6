"""A bundle and a model: images in, explanations out."""
