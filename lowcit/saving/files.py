"""Writing a file whole or not at all, and saying what is wrong with one that cannot be read."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lowcit.saving.values import decode, encode

FORMAT = 1
"""Raise this only if the release before would misread the new files, and keep reading the old."""
_MADE_BY = "lowcit"
"""The value of a file's first key. Many other programs' files have a "format" too."""
_OPENING = json.dumps({"made_by": _MADE_BY}, separators=(",", ":"))[:-1].encode()
"""How every file begins, which tells one that is cut short from another program's."""
_PICKLE_OPENING = b"\x80"
"""The first byte of a pickle, from its second protocol on."""
_REMEDY = "Use another copy, or save it again."
"""The advice for a file that was once lowcit's."""

FilePath = str | os.PathLike[str]


def save(saved: Any, path: FilePath) -> None:
    """Write a result or a network. If that fails, any earlier file stays as it was."""
    text = json.dumps(to_document(saved), allow_nan=False)
    with replacing(path) as draft:
        draft.write_text(text, "ascii")


def load(path: FilePath) -> Any:
    """Read a `Result`, a `PAG` or a `Network` from the file that its `save` wrote.

    The file is JSON. Reading it builds only lowcit's own records and plain values, and runs no code
    from the file. Every later release of lowcit reads it too.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Result, PAG or Network
        What was saved, which gives the same answers as it did then.

    Raises
    ------
    ValueError
        If the file is cut short, was changed, is of a later format, or is not lowcit's.
    """
    content = _as_path(path).read_bytes()
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _refusal(path, _why_not_json(content)) from error
    return from_document(document, path)


def to_document(saved: Any) -> dict[str, Any]:
    """All that a file holds, in JSON's types."""
    content = encode(saved)
    return {
        "made_by": _MADE_BY,
        "format": FORMAT,
        "checksum": _checksum(content),
        "content": content,
    }


def from_document(document: Any, path: FilePath) -> Any:
    """The inverse of `to_document`. The path is only for messages."""
    if not isinstance(document, dict) or document.get("made_by") != _MADE_BY:
        raise _refusal(path, "it is JSON, but not a result or a network that lowcit saved.")
    version = document.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise _refusal(
            path,
            f"it has format {version}, and this release of lowcit reads none later than {FORMAT}. "
            "Upgrade lowcit.",
        )
    # The kernels trust the numbers in a network, so a changed one must not reach them.
    if version != FORMAT or document.get("checksum") != _checksum(document.get("content")):
        raise _refusal(path, f"it was damaged or edited after it was saved. {_REMEDY}")
    try:
        return decode(document["content"])
    except Exception as error:  # Any constructor may refuse its arguments, each in its own way.
        raise _refusal(
            path,
            f"its content cannot be rebuilt ({error}). If a later release of lowcit saved it, "
            "upgrade lowcit.",
        ) from error


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Give a new file to write, which takes the path's place only once it is whole."""
    target = _as_path(path).resolve()  # A link keeps pointing to the file.
    exists = target.exists()
    if exists and not target.is_file():
        raise ValueError(f"{os.fspath(path)} is a folder or a device. Give the name of a file.")
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".lowcit-{uuid.uuid4().hex}.part")
    try:
        draft.touch(exist_ok=False)
        if exists:
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, not {type(path).__name__}.")
    return Path(path).expanduser()


def _refusal(path: FilePath, cause: str) -> ValueError:
    return ValueError(f"{path} cannot be loaded, since {cause}")


def _why_not_json(content: bytes) -> str:
    if not content:
        return f"it is empty. {_REMEDY}"
    unspaced = b"".join(content.split())
    if _OPENING.startswith(unspaced[: len(_OPENING)]):
        return f"it is cut short or damaged. {_REMEDY}"
    if content.startswith(_PICKLE_OPENING):
        return "it is a pickle. If you trust it, open it with pickle.load, and save that."
    return "it is not JSON, and so not a result or a network that lowcit saved."


def _checksum(content: Any) -> str:
    """It does not depend on the layout of the text, so a file may be indented."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
