"""The dashboard and the HTTP endpoints."""
