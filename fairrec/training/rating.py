"""The paper's model, `sigmoid(P_u . Q_i + b_u + b_i + b)`, and its full-batch step."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from fairrec.audit.statistic import MeanScore
from fairrec.data.split import Rows
from fairrec.training.sparse import Pattern
from fairrec.types import Floats
from fairrec.weights import BIAS_DECAY, Weights

Penalty: TypeAlias = Callable[[Floats], Floats]
"""From each user's mean score to the gradient of a fairness term in those means."""


class RatingModel:
    """Biases ride in the factors, as `[P_u, b_u, 1] . [Q_i, 1, b_i]`: one product scores a row.

    The loss is the summed cross-entropy, plus `regularisation |theta|^2`, plus the number of rows
    times the penalty. Its gradient is written out, as that needs two products and no graph.
    """

    def __init__(self, start: Weights, device: torch.device) -> None:
        def tensor(*columns: Floats) -> Tensor:
            return torch.tensor(np.column_stack(columns), dtype=torch.float32, device=device)

        self.regularisation = start.regularisation
        mean_bias = start.item_bias.mean()
        self.users = tensor(start.user_factors, start.user_bias, np.ones_like(start.user_bias))
        self.items = tensor(
            start.item_factors, np.ones_like(start.item_bias), start.item_bias - mean_bias
        )
        self.offset = torch.tensor(float(mean_bias), device=device)
        self.parameters = [self.users, self.items, self.offset]

    def predict(self, pattern: Pattern) -> Tensor:
        return pattern.dots(self.users, self.items).add_(self.offset).sigmoid_()

    def backward(self, pattern: Pattern, slopes: Tensor) -> None:
        """Set the gradients, given the loss's slope in each row's logit."""
        decay = 2 * self.regularisation
        users = pattern.sum_by_user(slopes, self.items)
        items = pattern.sum_by_item(slopes, self.users)
        self.offset.grad = users[:, -2].sum()
        for table, gradient, bias, one in (
            (self.users, users, -2, -1),
            (self.items, items, -1, -2),
        ):
            gradient.add_(table, alpha=decay)
            gradient[:, bias].add_(table[:, bias], alpha=decay * (BIAS_DECAY - 1))
            gradient[:, one] = 0
            table.grad = gradient

    def weights(self) -> Weights:
        users, items = self.users.cpu().numpy(), self.items.cpu().numpy()
        return Weights(
            "rating",
            users[:, :-2].copy(),
            items[:, :-2].copy(),
            users[:, -2].copy(),
            items[:, -1] + np.float32(self.offset.item()),
            self.regularisation,
        )


class Batch:
    """All training rows, on the device."""

    def __init__(
        self, rows: Rows, device: torch.device, statistic: MeanScore | None = None
    ) -> None:
        self.pattern = Pattern(rows, device)
        self.labels = torch.as_tensor(rows.positive, dtype=torch.float32, device=device)
        self.statistic = statistic

    def slopes(self, scores: Tensor, penalty: Penalty | None) -> Tensor:
        """The loss's slope in each row's logit. Overwrites `scores`."""
        if penalty is None:
            return scores.sub_(self.labels)
        assert self.statistic is not None
        counts = np.maximum(self.statistic.counts, 1)
        counted = scores if self.statistic.counted is None else scores * self.labels
        means = self.pattern.totals(counted).cpu().numpy() / counts
        pull = scores.new_tensor(penalty(means) * len(scores) / counts)
        # Through the sigmoid, a row's score moves with s (1 - s).
        steepness = torch.addcmul(counted, counted, scores, value=-1)
        return scores.sub_(self.labels).addcmul_(self.pattern.spread(pull), steepness)


class Trainer:
    def __init__(self, start: Weights, batch: Batch, learning_rate: float) -> None:
        self.batch = batch
        self.model = RatingModel(start, batch.pattern.device)
        self.optimiser = torch.optim.Adam(self.model.parameters, learning_rate, fused=True)

    def step(self, penalty: Penalty | None = None) -> None:
        pattern = self.batch.pattern
        self.model.backward(pattern, self.batch.slopes(self.model.predict(pattern), penalty))
        self.optimiser.step()

    def scores(self, pattern: Pattern) -> Floats:
        return self.model.predict(pattern).cpu().numpy()
