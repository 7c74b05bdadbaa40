"""Kinds of event, such as `view` and `purchase`, and how much each says about a user's taste."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from fairrec.errors import FairrecError

PLAIN = "interaction"
"""The kind of an event that names none."""
MAX_KINDS = 100
MAX_KIND_LENGTH = 100

_PASSED_OVER = (
    r"impression|impress|shown?|served?|display|exposed?|exposure|skip|ignore"
    r"|(no|not|non|un)(click|appl|view)[a-z]*"
)
_DISLIKED = (
    r"dismiss|hide|hidden|reject|dislike|negative|thumbs?down|downvote|block|cancel|refund|remove"
    r"|removed?fromcart|cartremove|un(like|save|follow|subscribe|favou?rite|bookmark)"
    r"|(no|not|non|un)(lik|interest|relevant)[a-z]*"
)
_USUAL = {
    0.0: f"{_PASSED_OVER}|{_DISLIKED}",
    1.0: rf"{PLAIN}|view|pageview|detailview|detailpageview|viewdetail|click|tap|open|visit|read"
    r"|play|watch|listen|stream|select|rate|rating|review|checkin|pv",
    3.0: r"save|bookmark|fav|favou?rite|like|love|thumbs?up|upvote|share|follow|comment|download"
    r"|complete|finish|cart|(add|added)to(cart|basket|bag|wishlist|watchlist|list|playlist)"
    r"|addcart|cartadd|wishlist|watchlist|shortlist|(start|begin)checkout|checkoutstart",
    8.0: r"apply|applied|application|purchase|buy|bought|order|transaction|checkout|ordercomplete"
    r"|book|booking|subscribe|enroll?|convert|conversion|hire",
}
_THING = "(?:item|product|job|video|article|content)?"
_ENDING = "(?:s|d|p?ed)?"


def kind_name(text: str) -> str:
    """The one spelling of a kind: `AddToCart` and `add to cart` are both `add_to_cart`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", text))
    return re.sub(r"[\s\x00-\x1f\x7f_.:/-]+", "_", text).strip("_").lower() or PLAIN


def usual_weight(kind: str) -> float | None:
    """What a kind counts unless a run says otherwise, or None if fairrec does not know it.

    A view counts 1, a save or a like 3, and an application or a purchase 8. An impression or a
    dislike counts 0, which means that it is not a positive event.
    """
    return next((weight for weight, pattern in _USUAL.items() if _is(kind, pattern)), None)


def is_dislike(kind: str) -> bool:
    """Whether the user turned the item down. An impression counts 0 too, but says nothing."""
    return _is(kind, _DISLIKED)


def _is(kind: str, pattern: str) -> bool:
    """In any usual form, such as `view`, `viewed` or `product_views`."""
    word = kind_name(kind).replace("_", "")
    return bool(re.fullmatch(f"{_THING}(?:{pattern}){_ENDING}{_THING}", word))


def event_weights(
    kinds: Iterable[str], given: Mapping[str, float] | None = None
) -> dict[str, float]:
    """The weight of each kind of event.

    Args:
        kinds: The kinds that a dataset has.
        given: Weights that replace the usual ones, under any spelling of the kinds. Those of
            kinds that the dataset lacks are kept, for events that arrive later.

    Raises:
        FairrecError: A kind is neither usual nor given, or no kind counts for anything.
    """
    stated = {kind_name(kind): float(weight) for kind, weight in (given or {}).items()}
    found = {kind: stated.get(kind, usual_weight(kind)) for kind in kinds}
    weights = {kind: weight for kind, weight in found.items() if weight is not None}
    if unknown := [kind for kind in found if kind not in weights]:
        raise FairrecError(
            "event_weights_required",
            f"How much does an event of the kind {' or '.join(map(repr, unknown))} say that a "
            f'user wants an item? Set `event_weights`, as in {{"{unknown[0]}": 1}}. A view counts '
            "1, a save 3 and a purchase 8. Use 0 for a kind that shows no interest.",
        )
    if weights and not any(weights.values()):
        raise FairrecError(
            "one_class",
            f"No event is positive: the kinds {', '.join(map(repr, weights))} all count 0. Upload "
            "events such as views or purchases too, or give a kind a weight in `event_weights`.",
        )
    return stated | weights
