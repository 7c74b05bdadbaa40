"""Weighted least squares over all user-item pairs (Hu, Koren and Volinsky, 2008).

    loss = sum_ui c_ui (y_ui - P_u . Q_i)^2 + regularisation (sum_u r_u |P_u|^2 + sum_i r_i |Q_i|^2)

A positive pair has `y = 1` and `c = 1 + confidence * weight`, where weights average about 1. Every
other pair has `y = 0` and `c = 1`. Those enter through the Gram matrix alone, so a sweep costs only
as much as the positive pairs.

`r_i` grows with the item's positive rows to the power `popularity_penalty`, and averages 1 over
those rows. Without it, the few most popular items can take most of the factors for themselves.
`r_u` is `history_scale`, which does the same for users.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from fairrec.data.split import Rows
from fairrec.models.accuracy import among
from fairrec.models.factors.regularisation import history_scale
from fairrec.models.factors.sparse import SparsePairs
from fairrec.types import Floats, Mask

OVERSHOOT = 1.4
"""Stepping past the minimum anticipates the other side's answer. Below 2 the loss still falls."""
SOLVING_STEPS = 6
TINY = 1e-30
BLOCK_USERS = 2**14
"""So that a step's temporaries stay in the processor's cache."""


@dataclass(frozen=True)
class Loss:
    regularisation: float
    confidence: float
    popularity_penalty: float = 0.0


class Side:
    """The positive pairs as one side sees them. Written for users; items are the transpose."""

    def __init__(self, rows: Rows, weights: Floats, device: torch.device) -> None:
        edges = [*range(0, rows.n_users, BLOCK_USERS), rows.n_users]
        ranges = [slice(*ends) for ends in pairwise(edges)]
        self.blocks = [(users, SparsePairs(rows.of_users(users), device)) for users in ranges]
        self.weights = torch.as_tensor(weights, dtype=torch.float32, device=device).tensor_split(
            rows.offsets[edges[1:-1]].tolist()
        )
        self.counts = torch.as_tensor(rows.counts[:, None], dtype=torch.float32, device=device)
        frequency = np.bincount(rows.item, minlength=rows.n_items)[:, None] / len(rows)
        self.frequency = torch.as_tensor(frequency, dtype=torch.float32, device=device)

    def mean(self, values: Tensor) -> Tensor:
        """Of one value a user, over the rows."""
        return (values * self.counts).sum() / self.counts.sum()

    def descend(
        self,
        own: Tensor,
        other: Tensor,
        confidence: float,
        ridge: Tensor,
        *,
        steps: int = 1,
        overshoot: float = 1.0,
    ) -> Tensor:
        """Preconditioned conjugate gradients from `own`, on every user's normal equations at once.

        In the basis of `_whiten` they read `(I + confidence Q_u' Q_u) x = (1 + confidence) Q_u' 1`.
        The preconditioner takes each of a user's items for a typical one. That is diagonal here,
        and so near the truth that one step a sweep does the work of three plain ones.
        `ridge` is each one's regularisation.
        """
        usual_ridge = self.mean(ridge)
        basis, dual_basis, typical = self._whiten(other, usual_ridge)
        other, stretch = other @ basis, basis.T @ basis

        def improve(
            pattern: SparsePairs, solution: Tensor, extra: Tensor, excess: Tensor
        ) -> Tensor:
            total = pattern.totals(extra)[:, None]
            diagonal = (typical * total).add_(1).addcmul_(excess, stretch.diagonal())

            def dense_part(x: Tensor) -> Tensor:
                return x.addcmul(excess, x @ stretch)

            errors = pattern.dots(solution, other).neg_().add_(1).mul_(extra).add_(1)
            residual = pattern.sum_by_user(errors, other).sub_(dense_part(solution))
            direction = residual / diagonal
            size = _row_dots(residual, direction)
            for remaining in reversed(range(steps)):
                along, dense = pattern.dots(direction, other), dense_part(direction)
                weighted = along * extra
                curvature = _row_dots(direction, dense) + pattern.totals(along * weighted)[:, None]
                length = size / curvature.clamp_min(TINY)
                solution.addcmul_(length, direction, value=overshoot)
                if remaining:
                    residual -= length * (dense + pattern.sum_by_user(weighted, other))
                    steepest = residual / diagonal
                    previous, size = size, _row_dots(residual, steepest)
                    direction = steepest.addcmul_(size / previous.clamp_min(TINY), direction)
            return solution

        improved = torch.empty_like(own)
        for (users, pattern), weights in zip(self.blocks, self.weights, strict=True):
            start, excess = own[users] @ dual_basis, ridge[users] - usual_ridge
            solution = improve(pattern, start, confidence * weights, excess)
            torch.mm(solution, basis.T, out=improved[users])
        return improved

    def _whiten(self, other: Tensor, regularisation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A basis in which `Q'Q + regularisation I` is the identity and a typical pair's
        `Q_i' Q_i` is diagonal; the basis's inverse transpose; and that diagonal."""
        spectrum, axes = torch.linalg.eigh((other.T @ other).double())
        # The floor is float32's rounding: it only matters with next to no regularisation.
        length = (spectrum + regularisation).clamp_min(1e-6 * spectrum[-1]).sqrt()
        white = axes / length
        typical, turn = torch.linalg.eigh(
            white.T @ ((other * self.frequency).T @ other).double() @ white
        )
        return (white @ turn).float(), (axes * length @ turn).float(), typical.clamp_min(0).float()


class LeastSquares:
    """The problem that the positive rows pose."""

    def __init__(
        self, positives: Rows, device: torch.device, weights: Floats | None = None
    ) -> None:
        weights = np.ones(len(positives), np.float32) if weights is None else weights
        self.rows, self.weights = positives, weights
        self.device = device
        self.users = Side(positives, weights, device)
        self.items = Side(*_transpose(positives, weights), device)

    def part(self, users: Mask, items: Mask) -> LeastSquares:
        """The problem of these users and items alone."""
        kept = users[self.rows.user] & items[self.rows.item]
        return LeastSquares(among(self.rows, users, items), self.device, self.weights[kept])

    def start(self, factors: int, seed: int) -> tuple[Tensor, Tensor]:
        """Drawn by numpy, so that a seed means the same on every device."""
        random = np.random.default_rng(seed)
        items = 0.01 * random.standard_normal((self.rows.n_items, factors), np.float32)
        users = torch.zeros(self.rows.n_users, factors, device=self.device)
        return users, torch.as_tensor(items, device=self.device)

    def sweep(self, users: Tensor, items: Tensor, loss: Loss, sweeps: int) -> tuple[Tensor, Tensor]:
        """Improve the two sides in turn."""
        user_ridge = self._user_ridge(loss)
        item_ridge = (self.items.counts + 1) ** loss.popularity_penalty
        item_ridge *= loss.regularisation / self.items.mean(item_ridge)
        confidence = loss.confidence
        for _ in range(sweeps):
            users = self.users.descend(users, items, confidence, user_ridge, overshoot=OVERSHOOT)
            items = self.items.descend(items, users, confidence, item_ridge, overshoot=OVERSHOOT)
        return users, items

    def solve_users(
        self, users: Tensor, items: Tensor, loss: Loss, steps: int = SOLVING_STEPS
    ) -> Tensor:
        """The factors that a new user with each history would get."""
        ridge = self._user_ridge(loss)
        return self.users.descend(users, items, loss.confidence, ridge, steps=steps)

    def _user_ridge(self, loss: Loss) -> Tensor:
        ridge: Tensor = loss.regularisation * history_scale(self.users.counts)
        return ridge


def _row_dots(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)


def _transpose(rows: Rows, weights: Floats) -> tuple[Rows, Floats]:
    by_item = csr_array((weights, rows.item, rows.offsets), (rows.n_users, rows.n_items))
    by_item = by_item.tocsc()
    item = np.repeat(np.arange(rows.n_items, dtype=np.int32), np.diff(by_item.indptr))
    return Rows(item, by_item.indices, rows.positive, rows.n_items, rows.n_users), by_item.data
