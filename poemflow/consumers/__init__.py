"""Handlers that turn records into records, and what runs them."""
