"""The entries of one label, laid out to be searched."""

from collections.abc import Sequence

import hnswlib
import numpy as np

from poemflow.engine.arrays import Bools, Floats, Ints
from poemflow.engine.boxes import Boxes
from poemflow.engine.entry import Entry

NEAREST_FEW = 8
SHORTLIST = 16
INDEX_FROM = 1000  # entries of one label; below that the exact scan is faster
SCAN_CELLS = 1 << 22  # bounds the memory of one scan
NONE = -1


class Shelf:
    """Entries are only added or retired; the base makes a new shelf to reclaim the space."""

    def __init__(self, dims: int, index_from: int = INDEX_FROM) -> None:
        self.entries: list[Entry] = []  # retired ones too
        self._index_from = index_from
        self._index: hnswlib.Index | None = None
        self._rows: dict[str, int] = {}
        # An entry is a column, since a scan compares one dimension of all entries at a time.
        self._columns = np.empty((5, dims, 0), np.float32)
        self._merits = np.empty(0, np.float32)

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, entries: Sequence[Entry]) -> None:
        first = len(self.entries)
        self.entries += entries
        self._rows.update((entry.id, row) for row, entry in enumerate(entries, first))
        rows = np.array([(e.code, e.rule.low, e.rule.high, e.box.low, e.box.high) for e in entries])
        self._columns = np.ascontiguousarray(np.dstack([self._columns, rows.transpose(1, 2, 0)]))
        self._merits = np.append(self._merits, [entry.merit for entry in entries])
        if len(self.entries) >= self._index_from:
            self._extend_index()

    def retire(self, entry: Entry) -> None:
        self._columns[1:, :, self._rows.pop(entry.id)] = np.nan  # no code lies within NaN

    def best(self, codes: Floats) -> Ints:
        """For each code, the most precise of the nearest few entries whose rule holds, or NONE."""
        rows = np.full(len(codes), NONE)
        if self._index is not None:
            rows = self._best_of_shortlist(self._index, codes)
        pending = np.flatnonzero(rows == NONE)  # so the index never causes a miss
        step = max(1, SCAN_CELLS // self._columns[0].size)
        for start in range(0, len(pending), step):
            chunk = pending[start : start + step]
            rows[chunk] = self._best_of_all(codes[chunk])
        return rows

    def in_a_box(self, code: Floats) -> bool:
        return bool(Boxes(self._columns[3].T, self._columns[4].T).contain(code).any())

    def _best_of_all(self, codes: Floats) -> Ints:
        centres, low, high = self._columns[:3]
        holds = Boxes(low.T, high.T).contain(codes[:, None])
        distances = np.square(centres).sum(axis=0) - 2 * (codes @ centres)
        distances[~holds] = np.inf
        few = min(NEAREST_FEW, len(self.entries))
        rows = np.sort(np.argpartition(distances, few - 1, axis=1)[:, :few], axis=1)
        return self._most_precise(rows, np.take_along_axis(holds, rows, axis=1))

    def _best_of_shortlist(self, index: hnswlib.Index, codes: Floats) -> Ints:
        try:
            rows = index.knn_query(codes, min(SHORTLIST, len(self.entries)), num_threads=1)[0]
        except RuntimeError:  # many equal codes leave it with fewer than k reachable
            return np.full(len(codes), NONE)
        rows = rows.astype(np.int64)
        holds = Boxes(self._columns[1].T[rows], self._columns[2].T[rows]).contain(codes[:, None])
        return self._most_precise(rows, holds & (holds.cumsum(axis=1) <= NEAREST_FEW))

    def _most_precise(self, rows: Ints, eligible: Bools) -> Ints:
        chosen = np.where(eligible, self._merits[rows], -1).argmax(axis=1)
        return np.where(eligible.any(axis=1), rows[np.arange(len(rows)), chosen], NONE)

    def _extend_index(self) -> None:
        count = len(self.entries)
        if self._index is None:
            self._index = hnswlib.Index("l2", self._columns.shape[1])
            self._index.init_index(count, M=12, ef_construction=48, random_seed=0)
        if count > self._index.get_max_elements():
            self._index.resize_index(2 * count)
        rows = np.arange(self._index.get_current_count(), count)
        self._index.add_items(self._columns[0].T[rows], rows, num_threads=1)  # else it varies
