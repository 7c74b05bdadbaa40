"""Training an alias's model again, on request or on a schedule."""

from fairrec_app.routing import api_router

router = api_router("/v1", "train", "Refreshes")
