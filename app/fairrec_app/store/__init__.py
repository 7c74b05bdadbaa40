"""The tables, in one module for each resource. Importing any of them registers all."""

from fairrec_app.store import (
    aliases,
    audits,
    console,
    datasets,
    erasures,
    events,
    experiments,
    exports,
    files,
    jobs,
    keys,
    monitor,
    refreshes,
    runs,
    timetables,
    workers,
)

__all__ = [
    "aliases",
    "audits",
    "console",
    "datasets",
    "erasures",
    "events",
    "experiments",
    "exports",
    "files",
    "jobs",
    "keys",
    "monitor",
    "refreshes",
    "runs",
    "timetables",
    "workers",
]
