"""The Celery application, on Redis or on a SQLite file."""

import ssl
from functools import cache
from typing import Any

from celery import Celery

from fairrec_app.settings import settings

TIMEOUT = 2


def is_redis() -> bool:
    return str(settings().broker_url).startswith(("redis", "sentinel"))


@cache
def celery() -> Celery:
    app = Celery("fairrec", set_as_current=False)
    url = settings().broker_url or "sqlite://localhost"
    # Without the timeouts, publishing to a frozen Redis blocks for good.
    options: dict[str, Any] = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
    app.conf.update(
        broker_read_url=url,
        broker_write_url=url,
        broker_connection_timeout=TIMEOUT,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options=options | {"max_retries": 0},
        task_publish_retry=False,
        task_ignore_result=True,
        result_expires=None,
        worker_enable_remote_control=not settings().embedded,
        # A busy node must not reserve a message, or that job would wait behind a long one. Only
        # Redis can combine this with early acknowledgement, and only Redis needs to, because it
        # redelivers any message that has gone unacknowledged for an hour.
        worker_prefetch_multiplier=1,
        worker_disable_prefetch=is_redis(),
        task_acks_late=not is_redis(),
    )
    if settings().embedded:
        app.conf.broker_transport = "fairrec_app.sqlite_transport:Transport"
    if url.startswith("rediss://"):  # kombu would trust any certificate
        app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    return app
