"""Ellipses fitted to loops. A fit exists for any loop, so only a close one counts."""

import math

import cv2

from poemflow.engine.flows.findings import Bytes
from poemflow.engine.flows.sheets import PITCH, Contour, Spot

FEWEST_POINTS = 10  # a smaller loop has no shape to speak of


def find_ovals(loops: list[Contour], picture: Bytes) -> list[Spot]:
    """Draw the ellipses that the loops follow. Return their centres."""
    centres = []
    for loop in loops:
        if len(loop) < FEWEST_POINTS:
            continue
        points = loop[:, 0] % PITCH
        (x, y), (width, height), degrees = cv2.fitEllipseDirect(points)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        radii = [
            math.hypot(
                ((px - x) * cos + (py - y) * sin) / width,
                ((py - y) * cos - (px - x) * sin) / height,
            )
            for px, py in points.tolist()
        ]
        size = math.sqrt(width * height)
        # Coarse pixels explain 1.4 of the spread in radius. A square's is a fifth of its size.
        if (max(radii) - min(radii)) * size <= 1.4 + 0.08 * size:
            centres.append((x, y))
            cv2.ellipse(picture, (centres[-1], (width, height), degrees), 255)
    return centres
