"""Tests a stream of signals against a frozen reference."""
