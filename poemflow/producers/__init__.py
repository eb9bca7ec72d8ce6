"""Publishing images and reading what comes back."""
