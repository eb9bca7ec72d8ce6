"""All flows' classifiers as one ONNX network, each a slice of the same batched products."""

from dataclasses import dataclass

import numpy as np
import onnx

from poemflow.engine.arrays import Bools, Floats
from poemflow.engine.flows.extraction import CHUNK, FEATURES
from poemflow.engine.flows.mosaic import Bytes
from poemflow.models.session import open_network


@dataclass(frozen=True)
class Classifiers:
    steps: str  # ONNX text, from `x` (flows, images, FEATURES), 0 to 255, to `logits`
    weights: dict[str, Floats]  # each has the flows as its first axis

    def keep(self, flows: Bools) -> Classifiers:
        return Classifiers(self.steps, {name: array[flows] for name, array in self.weights.items()})

    def to_onnx(self) -> bytes:
        model = onnx.parser.parse_model(f"""
            <ir_version: 10, opset_import: ["" : 18]>
            flows (uint8[images, flows, {FEATURES}] features)
                => (float[images, flows, classes] probabilities) {{
                by_flow = Transpose <perm = [1, 0, 2]> (features)
                x = Cast <to = {onnx.TensorProto.FLOAT}> (by_flow)
                {self.steps}
                by_image = Transpose <perm = [1, 0, 2]> (logits)
                probabilities = Softmax (by_image)
            }}""")
        for name, array in self.weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return model.SerializeToString()

    def probabilities(self, features: Bytes) -> Floats:
        """(images, flows, classes), from the very network that a bundle will hold."""
        network = open_network(self.to_onnx())
        starts = range(0, len(features), CHUNK)
        return np.concatenate([network(features[start : start + CHUNK]) for start in starts])
