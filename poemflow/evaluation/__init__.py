"""Measures how well a bundle's explanations describe its model."""
