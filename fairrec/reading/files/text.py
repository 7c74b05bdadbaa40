"""A stream of bytes as blocks of whole lines in UTF-8."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from fairrec.reading.files.upload import Upload

BLOCK_BYTES = 2**22
# Text may hold control characters or a bad byte, but hardly both. NULs may pad its cells.
BINARY = re.compile(
    r"[^\r\n]{0,100}\0|%PDF-|RD[AX]\d\n|(?=.*\ufffd.)(?>.*?[\x01-\x08\x10-\x1a]){3}", re.DOTALL
)


class Block(NamedTuple):
    data: bytes
    first_line: int
    lines: int


def read_blocks(upload: Upload, stream: IO[bytes], most_bytes: int) -> Iterator[Block]:
    start = stream.read(512)
    stream.seek(0)
    # UTF-8, unless the first four bytes show UTF-16 or UTF-32. There is no second try.
    encoding = upload.options.encoding or upload.earlier.encoding or json.detect_encoding(start)
    upload.report.encoding = encoding.removesuffix("-sig")
    _check_format(upload, start.decode(encoding, "replace"))
    decoder = codecs.getincrementaldecoder(encoding)()
    rest, line = b"", 1
    while True:
        chunk = stream.read(BLOCK_BYTES) + stream.readline(upload.limits.line_bytes)
        upload.unpacked, last = upload.unpacked + len(chunk), not chunk
        if upload.unpacked > most_bytes:
            cause = f"it unpacks to more than the limit of {most_bytes:,} bytes for this file."
            raise upload.refusal("limit_exceeded", cause)
        _check_earlier_encoding(upload, chunk)
        try:
            text = decoder.decode(chunk, last).removeprefix("\ufeff")
        except UnicodeError as error:
            before = chunk[: getattr(error, "start", 0)].decode(encoding, "replace").encode()
            cause = (
                f"this is not {upload.report.encoding} text. If only this line is affected, "
                "correct it. If the whole file has another encoding, name it in the option "
                "`encoding`: for Excel on Windows and for MovieLens that is mostly `cp1252`."
            )
            raise upload.refusal("unreadable_file", cause, line + _count_lines(before)) from None
        data = rest + text.encode() + (b"\n" if last and rest else b"")
        _check_line_lengths(upload, data, line)
        # A carriage return at the very end may be half of a line's end.
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        data, rest = data[:end], data[end:]
        if data:
            yield Block(data, line, lines := _count_lines(data))
            line += lines
        if last:
            return


def _check_format(upload: Upload, start: str) -> None:
    if re.match(r'\ufeff?\s*\[\s*\{\s*"', start):
        cause = "this is one JSON array. Write an object on each line, as `jq -c '.[]'` does."
        raise upload.refusal("malformed_row", cause)
    if BINARY.match(start):
        raise upload.refusal(
            "unreadable_file",
            "this format is not supported. Send CSV, JSON Lines, Parquet or xlsx, plain or in "
            "gzip or zip.",
        )


def _check_earlier_encoding(upload: Upload, chunk: bytes) -> None:
    """An encoding that only carries over must not turn `José` into `JosÃ©`."""
    kept = upload.earlier.encoding
    if upload.options.encoding or not kept or "utf-8" in kept or chunk.isascii():
        return
    if chunk.decode(errors="ignore").encode() == chunk:
        cause = f"the dataset's last file was {kept}, but this looks like UTF-8. Set the option "
        raise upload.refusal("unreadable_file", f"{cause}`encoding` to `utf-8` or `{kept}`.")


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    if b"\r" not in data:
        return int(np.count_nonzero(feeds))
    returns = codes == ord("\r")
    return int(np.count_nonzero(feeds | returns) - np.count_nonzero(returns[:-1] & feeds[1:]))


def _check_line_lengths(upload: Upload, data: bytes, line: int) -> None:
    start, limit = 0, upload.limits.line_bytes
    while (stop := start + limit + 1) <= len(data):
        end = max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop))
        if end < 0:
            cause = f"the line is longer than the limit of {limit:,} bytes."
            raise upload.refusal("limit_exceeded", cause, line + _count_lines(data[:start]))
        start = end + 1
