"""The stored model: lists and scores by id. It needs NumPy, and never torch."""

from fairrec.recommender.answers import Fallback, PairScore, Recommendations, ScoredItem
from fairrec.recommender.recommender import Recommender

__all__ = ["Fallback", "PairScore", "Recommendations", "Recommender", "ScoredItem"]
