"""Runs a set's transforms over a batch, and shrinks their pictures for the flows' classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from poemflow.engine.arrays import Bools, Pixels
from poemflow.engine.flows.catalogue import PropertySet
from poemflow.engine.flows.mosaic import PITCH, SIZE, Bytes, Findings, blank_mosaic, cells

FEATURE_SIDE = SIZE // 2
FEATURES = FEATURE_SIDE**2
COLOUR_SIDE = 8  # three channels of this size take no more room than one of FEATURE_SIDE
CHUNK = 128  # images whose mosaics stay in the processor's cache


@dataclass(frozen=True)
class FlowFeatures:
    features: Bytes  # (images, flows, FEATURES): all that a flow's classifier sees
    found: list[tuple[str, ...]]  # [image][flow]
    blank: Bools  # (images,)


def extract_features(properties: PropertySet, pixels: Pixels) -> FlowFeatures:
    """Run the transforms on up to CHUNK images: a flood fill stops at the 65,535th column."""
    prepared = properties.prepare(np.ascontiguousarray(pixels))
    findings = [each.transform(prepared) for each in properties.properties]
    features = _downsample(findings)
    found = list(zip(*(finding.found for finding in findings), strict=True))
    return FlowFeatures(features, found, prepared.blank)


def _downsample(findings: Sequence[Findings]) -> Bytes:
    """Blur and halve, so that a mark which is a pixel off still looks alike."""
    pictures = [finding.pictures for finding in findings]
    flows, count = len(pictures), len(pictures[0])
    # With a spare cell in front, the first picture has blank paper beside it as the others do.
    mosaic = blank_mosaic(1 + flows * count)
    rooms = cells(mosaic)[1:].reshape(flows, count, SIZE, SIZE)
    for batch, room in zip(pictures, rooms, strict=True):
        if batch.ndim == 3:
            room[:, : batch.shape[1], : batch.shape[2]] = batch
    halved = np.asarray(cv2.pyrDown(mosaic), np.uint8).reshape(FEATURE_SIDE, -1, PITCH // 2)
    features = (
        halved[:, 1:, :FEATURE_SIDE]
        .reshape(FEATURE_SIDE, flows, count, FEATURE_SIDE)
        .transpose(2, 1, 0, 3)
        .reshape(count, flows, FEATURES)
    )
    for flow, batch in enumerate(pictures):
        if (own := findings[flow].features) is not None:
            features[:, flow] = np.pad(own, [(0, 0), (0, FEATURES - own.shape[1])])
        elif batch.ndim == 4:
            size = COLOUR_SIDE, COLOUR_SIDE
            small = [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in batch]
            features[:, flow, : 3 * COLOUR_SIDE**2] = np.reshape(small, (count, -1))
    return features
