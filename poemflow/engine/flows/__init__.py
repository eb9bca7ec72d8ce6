"""Property flows: each keeps one nameable property of an image, and votes on that alone.

After "An AI Architecture with the Capability to Explain Recognition Results". Here the user's
model is the paper's unexplainable flow, and votes can also be pooled as log-probabilities.
"""
