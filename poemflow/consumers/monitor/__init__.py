"""Counts every image once, and judges the stream for drift."""
