"""A mesh as it comes from the sandbox: its checks, and what can be measured of it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from nextprobe.evaluators.domains import Invalid

MOST_TRIANGLES, FARTHEST = 200_000, 1e12
WELD_DIGITS = 6


class Mesh(NamedTuple):
    """Its vertices are centred and scaled to just fit the unit ball; `extent` is its true size."""

    vertices: NDArray[np.float64]
    triangles: NDArray[np.int64]
    extent: list[float]


def read_mesh(returned: Any) -> Mesh:
    """From a pair of vertices and triangles. Vertices that no triangle uses are dropped."""
    if not (isinstance(returned, list) and len(returned) == 2):
        raise Invalid("build must return a shape, or a pair (vertices, triangles).")
    points, corners = returned
    _check_triples(points, "vertices", (int, float), 3 * MOST_TRIANGLES)
    _check_triples(corners, "triangles", (int,), MOST_TRIANGLES)
    if not all(abs(x) <= FARTHEST for point in points for x in point):
        raise Invalid(f"Each coordinate must be a finite number within {FARTHEST:g} of 0.")
    if not all(0 <= k < len(points) for triangle in corners for k in triangle):
        raise Invalid(f"Each corner of a triangle must be an index from 0 to {len(points) - 1}.")
    used, triangles = np.unique(np.array(corners, np.int64), return_inverse=True)
    vertices = np.array(points, np.float64)[used]
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    vertices -= (low + high) / 2
    radius = np.linalg.norm(vertices, axis=1).max()
    mesh = Mesh(vertices / (radius or 1), triangles.reshape(-1, 3), (high - low).tolist())
    if not np.linalg.norm(normals(mesh), axis=1).sum() > 1e-9:
        raise Invalid("Its triangles have no area.")
    return mesh


def normals(mesh: Mesh) -> NDArray[np.float64]:
    """Of each triangle, with twice its area as their length."""
    a, b, c = mesh.vertices[mesh.triangles.T]
    return np.asarray(np.cross(b - a, c - a), np.float64)


def measure(mesh: Mesh) -> dict[str, Any]:
    """Facts for the side information, after vertices at the same place are welded."""
    places, welded = np.unique(mesh.vertices.round(WELD_DIGITS), axis=0, return_inverse=True)
    triangles = welded.reshape(-1)[mesh.triangles]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    ends = np.sort([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()], axis=0)
    _, sharers = np.unique(ends[0] * len(places) + ends[1], return_counts=True)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(places),) * 2)
    return {
        "triangles": len(mesh.triangles),
        "extent": [float(f"{side:.4g}") for side in mesh.extent],
        "pieces": int(connected_components(graph, directed=False)[0]),
        "open_edges": int((sharers == 1).sum()),
        "edges_of_over_two_faces": int((sharers > 2).sum()),
    }


def _check_triples(rows: Any, name: str, kinds: tuple[type, ...], most: int) -> None:
    if not (isinstance(rows, list) and 0 < len(rows) <= most):
        raise Invalid(f"The {name} must be a list of 1 to {most:,} triples.")
    for row in rows:
        if not (isinstance(row, list) and len(row) == 3 and all(type(x) in kinds for x in row)):
            kind = "numbers" if float in kinds else "integers"
            raise Invalid(f"Each of the {name} must be three {kind}, not {row!r:.60}.")
