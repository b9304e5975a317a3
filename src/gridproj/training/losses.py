"""The losses on classes and poses."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from gridproj.labels import IGNORED


def class_loss(
    logits: Tensor, truth: Tensor, allowed: Tensor, weights: Tensor, iou_weight: float
) -> Tensor:
    """Cross-entropy over the classes that each label allows, plus `iou_weight` * (1 - soft mIoU).

    Args:
        logits: (n, classes).
        truth: (n,) targets, or IGNORED. Those points add nothing.
        allowed: (targets, classes), as 0 or 1. Target c is class c alone.
        weights: (targets,).
    """
    probabilities = logits.float().T.contiguous().softmax(0)
    counted, targets = truth != IGNORED, truth.clamp(min=0)
    right = probabilities * allowed.T.index_select(1, targets)
    own, weight = right.sum(0), weights[targets] * counted
    loss = -((own + 1e-12).log() * weight).sum() / weight.sum().clamp(min=1)
    if iou_weight:
        both, true = (
            torch.zeros_like(weights).index_add(0, targets, x * counted)[: logits.shape[1]]
            for x in (own, 1.0)
        )
        false = ((probabilities - right) * counted).sum(1)
        share = true / (true + 20)  # classes with few points in the batch weigh less
        missed = 1 - both / (true + false + 1)
        loss = loss + iou_weight * (missed * share).sum() / share.sum().clamp(min=1)
    return loss


def part_loss(logits: Tensor, labels: Tensor, parts: Tensor, iou_weight: float) -> Tensor:
    """Cross-entropy plus `iou_weight` * (1 - each shape's soft mIoU). Ignored points add nothing.

    Args:
        logits: (B, N, P), among each shape's parts.
        labels: (B, N) classes, or IGNORED.
        parts: (B, P) classes, or -1.
    """
    log_probabilities = logits.mT.log_softmax(1)
    truth = (labels[:, None] == parts[..., None]).float()
    loss = -(log_probabilities * truth).sum() / truth.sum().clamp(min=1)
    if iou_weight:
        probabilities = log_probabilities.clamp(min=-30).exp() * (labels != IGNORED)[:, None]
        both = (probabilities * truth).sum(2)
        # With some slack, a part that the shape lacks scores 1 if it is not predicted.
        slack = labels.shape[1] / 1000
        ious = (both + slack) / ((probabilities + truth).sum(2) - both + slack)
        loss = loss + iou_weight * (1 - (ious * (parts >= 0)).sum(1) / (parts >= 0).sum(1)).mean()
    return loss


def pose_loss(found: Mapping[str, Tensor], truth: Mapping[str, Tensor]) -> Tensor:
    """Cross-entropy on the category and pose, and any error in the correction to that pose.

    Args:
        found: what `PartNetwork.recognise` gives.
        truth: `category` (B,), or -1 for none; `pose` (B,); `correction` (B, 3, 3); and
            `weights` (3,), for the rows of the correction.
    """
    logits, is_known = found["logits"], truth["category"] >= 0
    pair = truth["category"] * logits.shape[2] + truth["pose"]
    if "corrections" not in found:
        return F.cross_entropy(logits.flatten(1), pair)
    every = torch.cat([found["unknown"], logits.flatten(1)], 1)
    kinds = torch.cat([found["unknown"], logits.logsumexp(2)], 1)
    loss = F.cross_entropy(every, torch.where(is_known, 1 + pair, 0))
    loss = loss + F.cross_entropy(kinds, 1 + truth["category"])
    own = found["corrections"].take_along_dim(truth["pose"][:, None, None, None], 1)[:, 0]
    errors = ((own - truth["correction"]).square().sum(2) + 1e-4).sqrt()
    return loss + (errors @ truth["weights"] * is_known).mean()
