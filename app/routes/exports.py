"""Exports."""

from app.routing import api_router

router = api_router("/v1/exports", "train", "Exports")
