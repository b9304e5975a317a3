from typing import Any

import numpy as np
from numpy.typing import NDArray

def move_pixels(
    source: NDArray[Any], target: NDArray[Any], idx: NDArray[np.int32], to_image: bool
) -> int: ...
