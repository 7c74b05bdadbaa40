"""The yardstick for training: one full-batch step of the same model in plain autograd."""

import torch
from torch import nn

from benchmarks.measure import median_seconds
from fairrec.data.split import Rows


def plain_step_seconds(
    rows: Rows, factors: int = 32, device: str = "cpu", repeats: int = 11
) -> float:
    """Gathered embeddings, cross-entropy and Adam, with no fairness term."""
    sizes = [(rows.n_users, factors), (rows.n_items, factors), (rows.n_users, 1), (rows.n_items, 1)]
    p, q, b_u, b_i = tables = nn.ModuleList(nn.Embedding(*size) for size in sizes).to(device)
    for table in tables:
        nn.init.normal_(table.weight, std=0.01)
    optimiser = torch.optim.Adam(tables.parameters(), 1e-3, weight_decay=1e-5)
    user, item = (torch.as_tensor(a, device=device).long() for a in (rows.user, rows.item))
    label = torch.as_tensor(rows.positive, device=device).float()

    def step() -> float:
        optimiser.zero_grad()
        logits = (p(user) * q(item)).sum(1) + (b_u(user) + b_i(item)).squeeze(1)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, label)
        loss.backward()
        optimiser.step()
        return loss.item()

    return median_seconds(step, repeats)
