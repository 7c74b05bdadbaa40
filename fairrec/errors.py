"""The error that fairrec raises for a fault that the caller can mend."""


class FairrecError(Exception):
    """A fault in the data or the settings.

    Attributes:
        code: A stable name for the kind of fault, for programs to test.
        detail: A message for people, which says what failed and how to fix it.
    """

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def is_storage_down(error: BaseException | None) -> bool:
    """Whether the store is at fault and not the file, so that a later try may work.

    s3fs turns the replies of S3 into plain `OSError`s, and parsers turn those into their own
    errors, so the causes count too.
    """
    while error and not isinstance(error, FileNotFoundError):
        # By name, because the S3 client is optional.
        from_s3 = type(error).__module__.startswith(("botocore.", "aiobotocore.", "aiohttp."))
        if from_s3 or isinstance(error, ConnectionError | TimeoutError):
            return True
        error = error.__cause__ or error.__context__
    return False
