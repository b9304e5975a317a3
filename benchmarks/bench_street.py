"""street-lidar on sweeps with the faults and differences of other sensors."""

import inputs
import numpy as np
from variations import scores, with_low_noise, without

import gridproj


def every_second_beam(sweep):
    """KITTI stores a sweep beam by beam, and each beam starts straight ahead."""
    x, y, _ = sweep.points.T
    azimuths = np.arctan2(y, x) % (2 * np.pi)
    beams = np.cumsum(np.diff(azimuths, prepend=0) < -np.pi)
    assert 55 < beams[-1] < 75, "the points are not in the sensor's order"
    return sweep[beams % 2 == 0]


@inputs.needs(inputs.STREET, "GRIDPROJ_SEMANTICKITTI")
def bench_other_sensors(report):
    model, sweeps = gridproj.load_model("street-lidar", "cpu"), inputs.sweeps().values()
    changes = {
        "as they are": lambda sweep: sweep,
        "no intensity": without("intensity"),
        "200 stray points, 2 to 20 m too low": lambda sweep: with_low_noise(sweep, 200, (2, 20)),
        "32 beams": every_second_beam,
    }
    rows = [[name, *scores(model, map(change, sweeps))] for name, change in changes.items()]
    report("The validation sweeps", [["", "mIoU", "accuracy"], *rows])
