"""The outlines of many regions at once, as the midpoints of their pixels' outer edges."""

from dataclasses import dataclass

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.imaging.run_length import LAYER, STRIDE, Runs, decode_pixel_keys

# Edges run clockwise on the screen: along a top, down a right side, and so on. For each: the
# corner at which it starts, relative to its pixel, and where its midpoint lies from the centre.
_CORNERS = np.array([0, 1, STRIDE + 1, STRIDE])
_OUT_X, _OUT_Y = np.array([0, 0.5, 0, -0.5]), np.array([-0.5, 0, 0.5, 0])


@dataclass(frozen=True, eq=False)
class Outlines:
    """Edges grouped by `region_ids`, each with its pixel's key and its side (0 top to 3 left)."""

    keys: Array
    sides: Array
    region_ids: Array

    @classmethod
    def from_runs(cls, runs: Runs, region_ids: Array) -> "Outlines":
        tops, bottoms = (runs.subtract(runs.shift(step)) for step in (STRIDE, -STRIDE))
        top_region_ids, bottom_region_ids = (
            np.repeat(region_ids[runs.find_run_indices(edge_runs.starts)], edge_runs.lengths)
            for edge_runs in (tops, bottoms)
        )
        keys = [tops.keys, runs.ends - 1, bottoms.keys, runs.starts]
        sides = np.repeat(np.arange(4, dtype=np.int8), [len(side_keys) for side_keys in keys])
        edges = cls(
            np.concatenate(keys),
            sides,
            np.concatenate([top_region_ids, region_ids, bottom_region_ids, region_ids]),
        )
        return edges[np.argsort(edges.region_ids, kind="stable")]

    def __getitem__(self, index: Array | slice) -> "Outlines":
        return Outlines(self.keys[index], self.sides[index], self.region_ids[index])

    @property
    def points(self) -> Array:
        """The edge midpoints as x + iy, with pixel centres at integers."""
        rows, columns = decode_pixel_keys(self.keys)
        return (columns + _OUT_X[self.sides]) + 1j * (rows + _OUT_Y[self.sides])

    def find_unmatched_points(self, other: "Outlines", radius: float) -> Array:
        """Return the region ID of each point over `radius` from that region's `other` points."""
        from scipy.spatial import KDTree

        query_keys, reference_keys = (
            outlines.region_ids.astype(np.int64) * LAYER + outlines.keys % LAYER
            for outlines in (self, other)
        )
        # Nearly every point matches a point of `other` on the same row.
        sorted_keys = np.append(np.sort(reference_keys), np.iinfo(np.int64).max)
        nearest = sorted_keys[np.searchsorted(sorted_keys, query_keys - int(radius - 1))]
        unmatched = self[nearest > query_keys + int(radius - 1)]
        coordinates = (
            np.column_stack(
                [outlines.points.real, outlines.points.imag, outlines.region_ids * 10 * radius]
            )
            for outlines in (other[np.isin(other.region_ids, unmatched.region_ids)], unmatched)
        )
        tree = KDTree(next(coordinates), 64, compact_nodes=False, balanced_tree=False)
        distances = tree.query(next(coordinates), distance_upper_bound=radius + 0.01)[0]
        return unmatched.region_ids[distances > radius]

    def trace_loops(self) -> tuple["Outlines", Array]:
        """Return the edges ordered clockwise along each closed loop, and the loop lengths."""
        begins = (self.keys + _CORNERS[self.sides]) * 4 + self.sides
        ends = (self.keys + _CORNERS[(self.sides + 1) % 4]) * 4
        order = np.argsort(begins)
        sorted_keys = np.append(begins[order], -1)
        following = np.zeros(len(order), int)
        # The left turn is tested last and takes priority, which gives 8-connectivity.
        for turn in (1, 0, 3):
            successor_keys = ends + (self.sides + turn) % 4
            indices = np.searchsorted(sorted_keys[:-1], successor_keys)
            is_match = sorted_keys[indices] == successor_keys
            following[is_match] = order[indices[is_match]]
        successors, visited = following.tolist(), bytearray(len(order))
        traversal: list[int] = []
        bounds = [0]
        for edge in range(len(order)):
            if visited[edge]:
                continue
            while not visited[edge]:
                visited[edge] = 1
                traversal.append(edge)
                edge = successors[edge]
            bounds.append(len(traversal))
        return self[np.array(traversal, dtype=int)], np.diff(bounds)
