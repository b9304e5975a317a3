"""Scores a model of scans on labelled clouds that are changed in some way first."""

from collections import Counter

import numpy as np

import gridproj
from gridproj import metrics


def without(*names):
    """A change that removes these fields from a cloud."""
    return lambda cloud: gridproj.PointCloud(
        cloud.points, {name: each for name, each in cloud.fields.items() if name not in names}
    )


def moved(cloud, points):
    return gridproj.PointCloud(points, cloud.fields)


def with_low_noise(cloud, count, depths):
    """Add unlabelled points below random points of the cloud, as reflections give."""
    rng = np.random.default_rng(0)
    noisy = cloud[np.append(np.arange(len(cloud)), rng.choice(len(cloud), count))]
    noisy.points[len(cloud) :, 2] -= rng.uniform(*depths, count)
    noisy.fields["classification"][len(cloud) :] = 0
    return noisy


def scores(model, clouds, **options):
    """The mIoU and the accuracy in percent, as text, over the points whose code is not 0."""
    pairs = Counter()
    for cloud in clouds:
        truth = cloud.fields["classification"]
        pairs += metrics.confusion(truth[truth > 0], model.predict(cloud, **options)[truth > 0])
    accuracy, ious = metrics.class_scores(pairs)
    return f"{100 * np.mean(list(ious.values())):.1f}", f"{100 * accuracy:.1f}"
