"""Events, items and answers that arrive one batch at a time."""

from fairrec_app.routing import api_router

router = api_router("/v1", "train", "Events")
