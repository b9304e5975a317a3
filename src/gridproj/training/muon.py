"""Muon (Jordan et al. 2024): momentum whose steps are made orthogonal, for hidden weights.

torch has one from 2.9 on, but only in bfloat16, which is very slow on most laptops, and it takes
one matrix at a time.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.93
_POLYNOMIAL = (3.4445, -4.775, 2.0315)  # five rounds of it take every singular value near 1
_RATE = 10 / 3  # Muon's rate over Adam's, since an orthogonal step is smaller than a sign step


class Muon(torch.optim.AdamW):
    """Muon for `hidden` and AdamW for `others`, as one optimizer with one rate."""

    def __init__(
        self,
        hidden: Iterable[Tensor],
        others: Iterable[Tensor],
        rate: float,
        weight_decay: float,
        dtype: torch.dtype,
    ) -> None:
        alike: dict[torch.Size, list[Tensor]] = {}
        for weight in hidden:
            alike.setdefault(weight.shape, []).append(weight)
        groups = [{"params": same} for same in (list(others), *alike.values())]
        super().__init__(groups, rate, (0.9, 0.98), weight_decay=weight_decay, fused=True)
        self.dtype, self._hidden_groups = dtype, slice(1, len(groups))

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups[self._hidden_groups]:
            self._orthogonal_step(group["params"], _RATE * group["lr"], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _orthogonal_step(self, weights: list[Tensor], rate: float, decay: float) -> None:
        gradients = torch.stack(
            [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        )
        state = self.state[weights[0]]
        if not state:
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(gradients)}
        ahead = gradients.lerp_(
            state["momentum"].lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM
        ).flatten(2)
        x = (ahead / (ahead.norm(dim=(1, 2), keepdim=True) + 1e-8)).to(self.dtype)
        tall = x.shape[1] / x.shape[2]
        x = x.mT if tall > 1 else x
        a, b, c = _POLYNOMIAL
        for _ in range(5):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
        changes = (x.mT if tall > 1 else x).to(ahead.dtype).reshape(gradients.shape).unbind()
        torch._foreach_mul_(weights, 1 - rate * decay)
        torch._foreach_sub_(weights, changes, alpha=rate * max(tall, 1) ** 0.5)
        for weight in weights:
            weight.grad = None  # so that AdamW skips it
