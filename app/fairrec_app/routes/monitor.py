"""What an alias really served, and the checks of it."""

from fairrec_app.routing import api_router

router = api_router("/v1", "train", "Monitor")
