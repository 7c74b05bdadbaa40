"""A command's connection to the service, which is started for it where none is running."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from fairrec.errors import FairrecError
from fairrec_app.cli.commands import From
from fairrec_app.cli.terminal import err, note, print_json, progress_bars, say, text
lazy from fairrec.client import DEFAULT_URL, Client
lazy from fairrec.client.connection import LOOPBACK
lazy from fairrec.client.models import Job
lazy from fairrec_app.cli.address import announced_url
lazy from fairrec_app.launch import running_service
lazy from fairrec_app.settings import settings

PANEL = "Connection and output"


class Session(ExitStack):
    def __init__(
        self,
        url: Annotated[
            str | None,
            typer.Option(
                envvar="FAIRREC_URL",
                help="Default: this machine's service. The key is read from FAIRREC_KEY.",
                rich_help_panel=PANEL,
            ),
        ] = None,
        as_json: Annotated[
            bool, typer.Option("--json", help="Print the API's JSON.", rich_help_panel=PANEL)
        ] = False,
    ) -> None:
        super().__init__()
        self._url = url
        self.as_json = as_json
        self.temporary = False
        """Whether the service ends with this command."""

    @cached_property
    def client(self) -> Client:
        key = os.environ.get("FAIRREC_KEY")
        url = self._url or announced_url(settings().home)
        if not key and (not self._url or urlsplit(self._url).hostname in LOOPBACK):
            key = settings().find_admin_key()  # which is never sent to another machine
        if not url and not os.environ.get("FAIRREC_KEY"):
            with err.status("Starting the service for this command"):
                service = self.enter_context(running_service())
            url, key, self.temporary = service.url, service.key, True
        return self.enter_context(Client(url or DEFAULT_URL, key))

    def show[Shown](self, value: Shown, for_people: Callable[[Shown], None]) -> None:
        if self.as_json:
            print_json(value)
        else:
            for_people(value)

    def saved(self, file: Path) -> None:
        self.show({"file": file}, lambda _: say(file))

    def allow_no_wait(self, wait: bool) -> None:
        if not wait and self.client and self.temporary:
            raise FairrecError(
                "no_service", "`--no-wait` needs a service that stays: start `fairrec serve`."
            )

    def follow[AnyJob: Job](self, job: AnyJob, description: str) -> AnyJob:
        """Wait under a progress bar. Raises `JobFailed` unless the job succeeds."""
        with progress_bars() as bars:
            task = bars.add_task(description, total=1, stage="")

            def update(now: AnyJob) -> None:
                waiting = now.waiting_for and not self.temporary
                stage = f"waiting for {now.waiting_for}" if waiting else _stage(now)
                bars.update(task, completed=now.progress, stage=text(stage).plain)

            try:
                job = self.client.wait(job, on_progress=update)
            except FairrecError:
                bars.remove_task(task)
                raise
            except KeyboardInterrupt:
                when = "when the service next runs" if self.temporary else "in the service"
                note(f"{job.id} goes on {when}, unless you cancel it.")
                raise
            update(job)
        return job


def _stage(job: Job) -> str:
    if cells := getattr(job, "cells", None):
        running = [cell.position.get("method", "") for cell in cells if cell.state == "running"]
        succeeded = sum(cell.state == "succeeded" for cell in cells)
        return " ".join([f"{succeeded} of {len(cells)} runs", *running])
    return job.stage or ("" if job.state in ("running", "succeeded") else job.state)


Connected = Annotated[Session, From(Session)]
