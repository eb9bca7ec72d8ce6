"""A model on a server that speaks the Open Inference Protocol (v2) over HTTP."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import urllib3
from pydantic_core import from_json, to_json

from poemflow.schemas.errors import ModelUnavailable, PoemflowError

DATATYPES = {"float16": "FP16", "float32": "FP32", "float64": "FP64"} | {
    name: name.upper() for name in ("uint8", "int8", "uint16", "int16", "int32", "int64")
}
DTYPES = {datatype: dtype for dtype, datatype in DATATYPES.items()}

_JSON_LENGTH = "Inference-Header-Content-Length"
_TIMEOUT = urllib3.Timeout(connect=5, read=60)
# One quick retry covers a kept-alive connection that the server has closed meanwhile.
_RETRY = urllib3.Retry(total=1, allowed_methods=None, respect_retry_after_header=False)
# Answers that no image can cause: refused, not loaded, overloaded, or down behind a proxy.
_UNAVAILABLE = {401, 403, 404, 408, 429, 502, 503, 504}


class ServerError(PoemflowError):
    """The server is there, but the model failed on this input."""


@dataclass
class RemoteModel:
    url: str  # without credentials, so that messages may show it
    _pool: urllib3.PoolManager = field(repr=False)
    _is_binary: bool | None = None

    @classmethod
    def at(cls, url: str) -> Self:
        """Make a client, with the URL's `user:password@` or POEMFLOW_MODEL_TOKEN to sign in."""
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
        return self._request("GET", self.url)[0]

    def max_batch(self) -> int | None:
        """Return Triton's `max_batch_size`, if the model has one above 0."""
        if "model_configuration" in self._server_metadata().get("extensions", ()):
            with suppress(PoemflowError):  # a gateway need not pass this path on
                return self._request("GET", f"{self.url}/config")[0].get("max_batch_size") or None
        return None

    def infer(self, input_name: str, output_name: str | None, tensor: np.ndarray) -> np.ndarray:
        """Return the named output, or else the first that holds floats."""
        outputs = self.outputs(input_name, output_name, tensor)
        usable = [array for name, array in outputs.items() if output_name in (None, name)]
        if not usable:
            raise PoemflowError(f"{self.url} does not answer with {output_name or 'numbers'}")
        return next((array for array in usable if array.dtype.kind == "f"), usable[0])

    def outputs(
        self, input_name: str, output_name: str | None, tensor: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the outputs that hold numbers. The first answer settles whether to send binary."""
        call = partial(self._infer, input_name, output_name, tensor)
        if self._is_binary is not None:
            return call(self._is_binary)
        # KServe has the extension without listing it, and no server of either kind takes FP16
        # as JSON.
        server = self._server_metadata()
        is_listed = "binary_tensor_data" in server.get("extensions", ())
        if is_listed or server.get("name") == "kserve" or tensor.dtype == np.float16:
            try:
                outputs, self._is_binary = call(True), True
                return outputs
            except ServerError:
                if is_listed:
                    raise
        outputs, self._is_binary = call(False), False
        return outputs

    def _infer(
        self, input_name: str, output_name: str | None, tensor: np.ndarray, is_binary: bool
    ) -> dict[str, np.ndarray]:
        given: dict[str, Any] = {
            "name": input_name,
            "shape": tensor.shape,
            "datatype": DATATYPES[tensor.dtype.name],
        }
        request: dict[str, Any] = {"inputs": [given]}
        if output_name:
            request["outputs"] = [{"name": output_name}]
        if is_binary:
            raw = tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).tobytes()
            given["parameters"] = {"binary_data_size": len(raw)}
            request["parameters"] = {"binary_data_output": True}
            for output in request.get("outputs", ()):  # Triton sends a named one as JSON otherwise
                output["parameters"] = {"binary_data": True}
            head = to_json(request)
            headers = {"content-type": "application/octet-stream", _JSON_LENGTH: str(len(head))}
            answer, rest = self._request("POST", f"{self.url}/infer", head + raw, headers)
        else:
            given["data"] = tensor.ravel().tolist()
            answer, rest = self._request("POST", f"{self.url}/infer", to_json(request))
        outputs = {}
        for output in answer["outputs"]:
            size = (output.get("parameters") or {}).get("binary_data_size")
            raw, rest = rest[: size or 0], rest[size or 0 :]
            if dtype := DTYPES.get(output["datatype"]):
                little_endian = np.dtype(dtype).newbyteorder("<")
                if size is not None:
                    array = np.frombuffer(raw, little_endian)
                else:  # as floats, which take JSON's null for NaN
                    array = np.array(output["data"], np.float32 if "float" in dtype else dtype)
                outputs[output["name"]] = array.reshape(output["shape"])
        return outputs

    def _server_metadata(self) -> dict[str, Any]:
        with suppress(PoemflowError):  # a gateway need not pass this path on
            return self._request("GET", self.url.rpartition("/models/")[0])[0]
        return {}

    def _request(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
    ) -> tuple[dict[str, Any], bytes]:
        """Return the answer's JSON, and the binary tensors that follow it."""
        headers = {**self._pool.headers, **(headers or {})}
        try:
            response = self._pool.request(method, url, body=body, headers=headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise ModelUnavailable(f"{self.url} cannot be reached: {cause}") from None
        if response.status != 200:
            failure = ModelUnavailable if response.status in _UNAVAILABLE else ServerError
            said = response.data[-300:].decode(errors="replace").strip().rpartition("\n")[2]
            raise failure(f"{self.url} answered {response.status}: {said}")
        try:
            length = int(response.headers.get(_JSON_LENGTH, len(response.data)))
            return dict(from_json(response.data[:length])), response.data[length:]
        except ValueError, TypeError:
            raise PoemflowError(f"{self.url} did not answer in JSON") from None
