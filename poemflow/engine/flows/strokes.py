"""The paper's ten properties of handwriting and line drawings."""

import cv2
import numpy as np

from poemflow.engine.flows.drawings import Drawings, Marks
from poemflow.engine.flows.findings import SIZE, Bytes, Findings, counted
from poemflow.engine.flows.hough import find_lines
from poemflow.engine.flows.sheets import cells, placed, spots
from poemflow.engine.flows.skeleton import ends, forks, grown

CORNER_RESPONSE = 0.004  # Harris's measure; the rim of a pen-drawn ring stays below it
CORNER_SPACING = np.ones((5, 5), np.uint8)


def _blobs(sheet: Bytes, one: str, many: str) -> Findings:
    return Findings(cells(sheet), [placed(found, one, many) for found in spots(sheet)])


def _marked(marks: Marks, one: str, many: str) -> Findings:
    return Findings(marks.pictures, [placed(found, one, many) for found in marks.centres])


def stroke(drawings: Drawings) -> Findings:
    found = ["no stroke" if blank else "its stroke" for blank in drawings.blank.tolist()]
    return Findings(cells(drawings.skeleton), found)


def endpoint(drawings: Drawings) -> Findings:
    tips = ends(drawings.skeleton)
    found = [placed(found, "endpoint", "endpoints") for found in spots(tips)]
    return Findings(cells(grown(tips)), found)


def crossing(drawings: Drawings) -> Findings:
    # Thinning splits a crossing into forks a pixel or two apart; growing them joins them again.
    return _blobs(grown(forks(drawings.skeleton)), "crossing or join", "crossings or joins")


def enclosed_region(drawings: Drawings) -> Findings:
    return _blobs(drawings.holes, "enclosed region", "enclosed regions")


def line(drawings: Drawings) -> Findings:
    pictures = np.zeros((len(drawings), SIZE, SIZE), np.uint8)
    found = []
    for angles in map(find_lines, drawings.skeleton_pixels, pictures):
        ways = {"level" if a < 12 else "upright" if a > 78 else "slanting" for a in angles}
        kind = f"straight {ways.pop()}" if len(ways) == 1 else "straight"
        found.append(counted(len(angles), f"{kind} line", f"{kind} lines"))
    return Findings(pictures, found)


def circle(drawings: Drawings) -> Findings:
    return _marked(drawings.circles, "circle", "circles")


def ellipse(drawings: Drawings) -> Findings:
    return _marked(drawings.ovals, "oval", "ovals")


def ellipse_circle(drawings: Drawings) -> Findings:
    """The ellipses, or the circles where there is none."""
    ovals, circles = drawings.ovals, drawings.circles
    has_oval = np.array([bool(centres) for centres in ovals.centres])
    either = Marks(
        np.where(has_oval[:, None, None], ovals.pictures, circles.pictures),
        [oval or ring for oval, ring in zip(ovals.centres, circles.centres, strict=True)],
    )
    return _marked(either, "round loop", "round loops")


def convex_hull(drawings: Drawings) -> Findings:
    pictures = np.zeros((len(drawings), SIZE, SIZE), np.uint8)
    found = []
    for picture, ink in zip(pictures, np.ascontiguousarray(cells(drawings.ink)), strict=True):
        points = cv2.findNonZero(ink)
        if points is None:
            found.append("no outline")
            continue
        hull = cv2.convexHull(points)
        cv2.fillConvexPoly(picture, hull, 255)
        found.append(_outline(hull))
    return Findings(pictures, found)


def _outline(hull: cv2.typing.MatLike) -> str:
    _, top, width, height = cv2.boundingRect(hull)
    if min(sides := cv2.minAreaRect(hull)[1]) <= 0.3 * max(sides):
        return "a long thin outline"
    moments = cv2.moments(hull)
    # A triangle's weight lies a sixth of its height off the middle.
    sag = (moments["m01"] / moments["m00"] - top - (height - 1) / 2) / height
    if abs(sag) > 0.05:
        return f"an outline that is wider at the {'bottom' if sag > 0 else 'top'}"
    if max(width, height) < 1.2 * min(width, height):
        return "an outline about as wide as it is tall"
    return "a tall outline" if height > width else "a wide outline"


def corner(drawings: Drawings) -> Findings:
    # Blurred first, or each step of a slanting edge would be a corner.
    response = cv2.cornerHarris(cv2.GaussianBlur(drawings.ink, (3, 3), 0), 3, 3, 0.1)
    peaks = (response > CORNER_RESPONSE) & (response == cv2.dilate(response, CORNER_SPACING))
    return _blobs(grown(peaks * np.uint8(255)), "corner or tip", "corners or tips")
