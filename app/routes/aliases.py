"""Aliases."""

from app.routing import api_router

router = api_router("/v1/aliases", "train", "Aliases")
