"""What crosses a border: messages, the manifest, settings and errors."""
