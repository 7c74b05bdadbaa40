"""Commands that run or maintain the service itself."""

from typing import Annotated

import typer


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Run the API and the console and, with no broker configured, a worker."""
    from app import launch

    launch.serve(host, port)


def worker() -> None:
    """Run jobs from the broker."""
    from app import launch

    launch.worker()
