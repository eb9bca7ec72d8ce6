"""A model on a server that speaks the Open Inference Protocol (v2) over HTTP."""

import os
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import urllib3
from pydantic_core import from_json, to_json

from poemflow.schemas.errors import ModelUnavailable, PoemflowError

DATATYPES = {"float16": "FP16", "float32": "FP32", "float64": "FP64", "uint8": "UINT8"}

_TIMEOUT = urllib3.Timeout(connect=5, read=60)
# One quick retry covers a kept-alive connection that the server has closed meanwhile.
_RETRY = urllib3.Retry(total=1, allowed_methods=None, respect_retry_after_header=False)
# Answers that no image can cause: refused, not loaded, overloaded, or down behind a proxy.
_UNAVAILABLE = {401, 403, 404, 408, 429, 502, 503, 504}


class ServerError(PoemflowError):
    """The server is there, but the model failed on this input."""


@dataclass(frozen=True)
class RemoteModel:
    url: str  # without credentials, so that messages may show it
    _pool: urllib3.PoolManager = field(repr=False)

    @classmethod
    def at(cls, url: str) -> Self:
        """Credentials come from the URL's `user:password@`, or from POEMFLOW_MODEL_TOKEN."""
        try:
            parts = urllib3.util.parse_url(url)
        except urllib3.exceptions.LocationParseError:
            raise PoemflowError("the model's URL is malformed") from None
        path = (parts.path or "").rstrip("/").removesuffix("/infer")
        if "/v2/models/" not in path:
            raise PoemflowError("a model's URL has the form http://HOST:PORT/v2/models/NAME")
        headers = urllib3.make_headers(basic_auth=parts.auth and unquote(parts.auth))
        if token := os.environ.get("POEMFLOW_MODEL_TOKEN", "").strip():
            headers["authorization"] = f"Bearer {token}"
        headers["content-type"] = "application/json"
        pool = urllib3.PoolManager(headers=headers, timeout=_TIMEOUT, retries=_RETRY)
        return cls(f"{parts.scheme}://{parts.netloc}{path}", pool)

    def metadata(self) -> dict[str, Any]:
        return self._request("GET", self.url)

    def infer(self, input_name: str, output_name: str | None, tensor: np.ndarray) -> np.ndarray:
        """Return the named output, or else the first that holds floats."""
        request: dict[str, Any] = {
            "inputs": [
                {
                    "name": input_name,
                    "shape": tensor.shape,
                    "datatype": DATATYPES[tensor.dtype.name],
                    "data": tensor.ravel().tolist(),
                }
            ]
        }
        if output_name:
            request["outputs"] = [{"name": output_name}]
        outputs = self._request("POST", f"{self.url}/infer", to_json(request))["outputs"]
        for output in outputs:
            if output["datatype"].startswith("FP") and output_name in (None, output["name"]):
                return np.array(output["data"], np.float32).reshape(output["shape"])
        names = ", ".join(f"{output['name']} ({output['datatype']})" for output in outputs)
        raise PoemflowError(
            f"{self.url} answers with {names}, not with class scores; name the output that "
            "holds them with --output-name (predict_proba, for MLServer's scikit-learn runtime)"
        )

    def _request(self, method: str, url: str, body: bytes | None = None) -> dict[str, Any]:
        try:
            response = self._pool.request(method, url, body=body, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise ModelUnavailable(f"{self.url} cannot be reached: {cause}") from None
        if response.status != 200:
            failure = ModelUnavailable if response.status in _UNAVAILABLE else ServerError
            said = response.data[-300:].decode(errors="replace").strip().rpartition("\n")[2]
            raise failure(f"{self.url} answered {response.status}: {said}")
        try:
            return from_json(response.data)
        except ValueError:
            raise PoemflowError(f"{self.url} did not answer in JSON") from None
