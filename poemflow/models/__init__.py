"""The user's model at run time: ONNX, a Python function or a remote server."""
