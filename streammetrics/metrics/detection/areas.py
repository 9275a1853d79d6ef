"""COCO's ranges of area, and a code of one byte that tells which of them a box is in."""

import numpy as np
from numpy import ndarray

AREA_RANGES = {
    "all": (0.0, 1e10),
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, 1e10),
}
"""In square pixels. Both ends belong to a range, so a box of 32 by 32 is small and also medium."""

_LOW, _HIGH = np.array(list(AREA_RANGES.values())).T
# The areas at which a box enters or leaves a range. They cut the areas into bands.
_BAND_STARTS = np.array(sorted({*_LOW, *np.nextafter(_HIGH, np.inf)}))

IS_IN_RANGE = (_LOW[:, None] <= _BAND_STARTS) & (_HIGH[:, None] >= _BAND_STARTS)
"""For each range and each band, whether the band is part of the range."""
NO_RANGE = len(_BAND_STARTS) - 1
"""The last band, which is in no range. Boxes that must not be counted are put there."""


def bands_of(areas: ndarray) -> ndarray:
    """The band of each area."""
    bands: ndarray = np.add.reduce(areas >= _BAND_STARTS[1:, None], dtype=np.uint8)
    return bands
