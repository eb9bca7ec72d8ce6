"""Self-contained HTML views of explanations and evaluations."""
