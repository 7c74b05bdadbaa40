"""`fairrec recommend` and `fairrec score`."""

from typing import Annotated

import typer

from fairrec_app.cli.options import (
    ListFilters,
    ListLength,
    Model,
)
from fairrec_app.cli.session import Connected
from fairrec_app.cli.terminal import print_table
lazy from fairrec_app.cli.views import print_recommendations


def recommend(
    model: Model,
    user_ids: Annotated[list[str], typer.Argument(metavar="USER_ID...")],
    filters: ListFilters,
    session: Connected,
    k: ListLength = 10,
    history: Annotated[
        list[str] | None, typer.Option(help="An item that the users have just liked.")
    ] = None,
) -> None:
    """Show users' top items."""
    histories = dict.fromkeys(user_ids, history) if history else None
    lists = session.client.recommend(model, user_ids, k, history=histories, **filters)
    session.show(lists, print_recommendations)


def score(
    model: Model,
    user_id: Annotated[str, typer.Argument(metavar="USER_ID")],
    item_ids: Annotated[list[str], typer.Argument(metavar="ITEM_ID...")],
    session: Connected,
) -> None:
    """Show one user's scores for some items."""
    scores = session.client.score(model, [(user_id, item_id) for item_id in item_ids])
    rows = ([each.item_id, each.score, each.fallback] for each in scores)
    session.show(scores, lambda _: print_table(["Item", "Score", "Fallback"], rows))
