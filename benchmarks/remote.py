"""The CPU time that poemflow spends on sending a photo to a remote model, in binary and as JSON.

python -m benchmarks.remote

The server is a stand-in on loopback that answers at once. Its own time is not counted.
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import product

import numpy as np

from benchmarks import photo_sets
from poemflow.models.remote import RemoteModel

BATCH = 8
IMAGE_COUNTS, CLASS_COUNTS = (16, 160), (5, 1000)


@contextmanager
def serving(classes: int, is_binary: bool) -> Iterator[str]:
    logits = np.random.default_rng(0).standard_normal((BATCH, classes), np.float32)
    raw = logits.tobytes() if is_binary else b""
    output = {"name": "logits", "datatype": "FP32", "shape": logits.shape}
    if is_binary:
        output["parameters"] = {"binary_data_size": len(raw)}
    else:
        output["data"] = logits.ravel().tolist()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"extensions": ["binary_tensor_data"] * is_binary})

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer({"outputs": [output]}, raw)

        def answer(self, content, tensors=b""):
            head = json.dumps(content).encode()
            self.send_response(200)
            self.send_header("Inference-Header-Content-Length", str(len(head)))
            self.end_headers()
            self.wfile.write(head + tensors)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v2/models/m"
        finally:
            server.shutdown()


def milliseconds(url: str, tensors: np.ndarray) -> float:
    """For one image."""
    model = RemoteModel.at(url)
    model.infer("x", None, tensors[:BATCH])
    started = time.thread_time()
    for first in range(0, len(tensors), BATCH):
        model.infer("x", None, tensors[first : first + BATCH])
    return (time.thread_time() - started) / len(tensors) * 1000


if __name__ == "__main__":
    tensors = photo_sets.planes(photo_sets.read(photo_sets.files("flowers")[: max(IMAGE_COUNTS)]))
    for is_binary, classes in product((True, False), CLASS_COUNTS):
        with serving(classes, is_binary) as url:
            times = (f"{milliseconds(url, tensors[:n]):.2f} ms for {n}" for n in IMAGE_COUNTS)
            print("binary" if is_binary else "JSON", f"{classes:,} classes:", "; ".join(times))
