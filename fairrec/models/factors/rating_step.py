"""The paper's model, `sigmoid(P_u . Q_i + b_u + b_i + b)`, and its full-batch step."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from fairrec.data.split import Rows
from fairrec.data.user_means import UserMeans
from fairrec.models.factors.model import FactorModel
from fairrec.models.factors.regularisation import BIAS_DECAY
from fairrec.models.factors.sparse import SparsePairs
from fairrec.types import Floats

BLOCK_ROWS = 2**20

type Penalty = Callable[[Floats], Floats]
"""From each user's mean score to the gradient of a fairness term in those means."""


class RatingModel:
    """Biases ride in the factors, as `[P_u, b_u, 1] . [Q_i, 1, b_i]`: one product scores a row.

    The loss is the summed cross-entropy, plus `regularisation |theta|^2`, plus the number of rows
    times the penalty. Its gradient is written out, as that needs two products and no graph.
    """

    def __init__(self, start: FactorModel, device: torch.device) -> None:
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
        self.gradients = [torch.empty_like(each) for each in self.parameters]

    def predict(self, pattern: SparsePairs, users: slice = slice(None)) -> Tensor:
        return pattern.dots(self.users[users], self.items, self.offset.item()).sigmoid_()

    def backward(self, slopes: Iterable[tuple[UserBlock, Tensor]]) -> None:
        """Set the gradients, given the loss's slope in each row's logit."""
        decay = 2 * self.regularisation
        users, items, offset = self.gradients
        torch.mul(self.items, decay, out=items)
        for block, values in slopes:
            users[block.users] = block.pattern.sum_by_user(values, self.items)
            items += block.pattern.sum_by_item(values, self.users[block.users])
        offset.copy_(users[:, -2].sum())
        users.add_(self.users, alpha=decay)
        for table, gradient, bias, one in (
            (self.users, users, -2, -1),
            (self.items, items, -1, -2),
        ):
            gradient[:, bias].add_(table[:, bias], alpha=decay * (BIAS_DECAY - 1))
            gradient[:, one] = 0

    def weights(self) -> FactorModel:
        users, items = self.users.cpu().numpy(), self.items.cpu().numpy()
        return FactorModel(
            "rating",
            users[:, :-2].copy(),
            items[:, :-2].copy(),
            users[:, -2].copy(),
            items[:, -1] + np.float32(self.offset.item()),
            self.regularisation,
        )


class UserBlock:
    """The rows of a range of users, on the device."""

    def __init__(self, rows: Rows, users: slice, device: torch.device) -> None:
        self.users = users
        self.pattern = SparsePairs(rows.of_users(users), device)
        self.labels = torch.as_tensor(
            self.pattern.rows.positive, dtype=torch.float32, device=device
        )


class Batch:
    """All training rows. In blocks, a step's temporaries stay in the processor's cache."""

    def __init__(
        self, rows: Rows, device: torch.device, statistic: UserMeans | None = None
    ) -> None:
        self.device, self.statistic = device, statistic
        # Each block adds to the whole table of items, which must stay a small part of its work.
        size = max(BLOCK_ROWS, 8 * rows.n_items)
        marks = np.linspace(0, len(rows), len(rows) // size + 2)[1:-1]
        edges = np.unique([0, *np.searchsorted(rows.offsets, marks), rows.n_users]).tolist()
        self.blocks = [UserBlock(rows, slice(*users), device) for users in pairwise(edges)]

    def slopes(
        self, model: RatingModel, penalty: Penalty | None
    ) -> Iterator[tuple[UserBlock, Tensor]]:
        """The loss's slope in each row's logit."""
        scored = ((block, model.predict(block.pattern, block.users)) for block in self.blocks)
        for block, scores in self._penalised(list(scored), penalty) if penalty else scored:
            yield block, scores.sub_(block.labels)

    def _penalised(
        self, scored: list[tuple[UserBlock, Tensor]], penalty: Penalty
    ) -> Iterator[tuple[UserBlock, Tensor]]:
        """Each score, plus the penalty's slope in its logit."""
        statistic = self.statistic
        assert statistic is not None
        counts = np.maximum(statistic.counts, 1)
        counted = [s if statistic.counted is None else s * block.labels for block, s in scored]
        totals = [b.pattern.totals(s) for b, s in zip(self.blocks, counted, strict=True)]
        means = torch.cat(totals).cpu().numpy() / counts
        pull = counted[0].new_tensor(penalty(means) * len(statistic.rows) / counts)
        for (block, scores), moving in zip(scored, counted, strict=True):
            # Through the sigmoid, a row's score moves with s (1 - s).
            each = block.pattern.spread(pull[block.users])
            yield block, scores.addcmul_(moving, each.addcmul_(each, scores, value=-1))


class Adam:
    """`torch.optim.Adam` by its function, as the class takes a second to import the compiler."""

    def __init__(
        self, parameters: list[Tensor], learning_rate: float, betas: tuple[float, float]
    ) -> None:
        self.parameters, self.learning_rate, self.betas = parameters, learning_rate, betas
        self.means = [torch.zeros_like(each) for each in parameters]
        self.squares = [torch.zeros_like(each) for each in parameters]
        self.steps = [each.new_zeros(()) for each in parameters]

    def step(self, gradients: list[Tensor]) -> None:
        adam(
            self.parameters, gradients, self.means, self.squares, [], self.steps,
            lr=self.learning_rate, beta1=self.betas[0], beta2=self.betas[1], eps=1e-8,
            weight_decay=0, amsgrad=False, maximize=False, fused=True,
        )  # fmt: skip


class RatingTrainer:
    def __init__(
        self,
        start: FactorModel,
        batch: Batch,
        learning_rate: float,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self.batch = batch
        self.model = RatingModel(start, batch.device)
        self.optimiser = Adam(self.model.parameters, learning_rate, betas)

    def step(self, penalty: Penalty | None = None) -> None:
        self.model.backward(self.batch.slopes(self.model, penalty))
        self.optimiser.step(self.model.gradients)

    def scores(self, pattern: SparsePairs) -> Floats:
        return self.model.predict(pattern).cpu().numpy()
