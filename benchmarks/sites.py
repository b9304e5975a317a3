"""The validation sites, with their classes erased, and how labels on them are scored.

The sites' vague codes are those of aerial-lidar's recipe.
"""

import laspy
import numpy as np
from inputs import OUTPUT, SITES, needs

from gridproj.training.recipe import load_recipe

needed = needs(SITES, "GRIDPROJ_DATA")
CLASSES = {"vegetation": [3, 4, 5], "building": [6], "wire": [14]}
FEWEST = 500  # points of a class, for a site to count in its mean


def files():
    """Each site's files, as pairs of a copy with no classes and the true codes."""
    found, folder = {}, OUTPUT / "sites"
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(SITES.glob("*/*.laz")):
        las, blank = laspy.read(path), folder / f"{path.parent.name}-{path.name}"
        found.setdefault(path.parent.name, []).append((blank, np.array(las.classification)))
        if not blank.exists():
            las.classification[:] = las.user_data[:] = 0
            las.write(blank)
    return found


def allowed():
    """(true code, guess): whether that is not wrong."""
    table = np.eye(256, dtype=bool)
    table[0], table[7, 18] = True, True
    for code, guesses in load_recipe("aerial-lidar").data.vague_codes().items():
        table[code, list(guesses)] = True
    return table


def scores(truth, guess):
    """In percent: ground against all else, leaving out water, and the IoU of other classes."""
    table = allowed()
    is_known = (truth == 2) | ((truth != 9) & ~table[truth, 2])
    pairs = np.bincount(2 * (truth == 2)[is_known] + (guess == 2)[is_known], minlength=4)
    pairs = pairs.reshape(2, 2) / pairs.sum()
    by_chance = pairs.sum(axis=0) @ pairs.sum(axis=1)
    found = {"error": 1 - pairs.trace(), "kappa": (pairs.trace() - by_chance) / (1 - by_chance)}
    for name, codes in CLASSES.items():
        is_true, is_said = np.isin(truth, codes), np.isin(guess, codes)
        if is_true.sum() >= FEWEST:
            false = (is_said & ~table[truth, guess]).sum()
            found[name] = (is_true & is_said).sum() / (is_true.sum() + false)
    return {name: 100 * value for name, value in found.items()}


def mean(rows):
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.mean([row[name] for row in rows if name in row]) for name in names}


def by_site(classify):
    """Each site's scores, and their "mean", for a function from a file's path to its codes."""
    table = {
        site: mean([scores(truth, classify(path)) for path, truth in own])
        for site, own in files().items()
    }
    return table | {"mean": mean(list(table.values()))}
