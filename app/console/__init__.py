"""The web console."""

from fastapi import APIRouter

from app.routing import LimitedRoute

router = APIRouter(include_in_schema=False, route_class=LimitedRoute)
