"""The start and the end of the process. Exit status 1 means denied, but Python and Click give it to any failure."""

import atexit
import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Literal, NoReturn, TextIO

from webhook.cli.terminal import COULD_NOT_RUN, INTERRUPTED
from webhook.text import printable

_FRAMES_SHOWN = 4


class _Carried(Exception):
    """Takes its `__cause__` through Click."""


def open_standard_streams() -> None:
    """Python gives None for a stream that is closed, and the next file to be opened would get its number.

    The null device takes that place. For input and output it is opened the wrong way round, so that using it still
    fails: a report that nobody got is no success.
    """
    for stream, mode in ((sys.stdin, os.O_WRONLY), (sys.stdout, os.O_RDONLY), (sys.stderr, os.O_WRONLY)):
        if stream is None:
            os.set_inheritable(os.open(os.devnull, mode), True)
    sys.stdin = sys.stdin or _text_stream(0, "r")
    sys.stdout, sys.stderr = _text_stream(1, "w"), _text_stream(2, "w")


def _text_stream(descriptor: int, mode: Literal["r", "w"]) -> TextIO:
    """Manifests are UTF-8 whatever the locale, and a file's name may be no text at all.

    It is buffered by line even under PYTHONUNBUFFERED, where Python would drop the rest of a write that a full disk
    has cut short.
    """
    return open(descriptor, mode, buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)


@contextlib.contextmanager
def past_click() -> Iterator[None]:
    """Click would turn these into exit status 1, even outside its standalone mode."""
    try:
        yield
    except (KeyboardInterrupt, EOFError, BrokenPipeError) as error:
        raise _Carried from error


@contextlib.contextmanager
def ending_quickly() -> Iterator[None]:
    """Spares Python from freeing each module and object as it exits, which would make a short run a third longer."""
    status = COULD_NOT_RUN

    def leave() -> None:
        with ending_on_failure():
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)

    # It is registered first, so it runs after every other exit handler.
    atexit.register(leave)
    try:
        yield
        status = 0
    except SystemExit as ending:
        if not isinstance(ending.code, str):
            status = ending.code or 0
        raise


@contextlib.contextmanager
def ending_on_failure() -> Iterator[None]:
    try:
        yield
    except _Carried as carried:
        _end(carried.__cause__ or carried)
    except (KeyboardInterrupt, Exception) as error:
        _end(error)


def _end(error: BaseException) -> NoReturn:
    try:
        # Whoever presses Ctrl-C or pipes into `head` knows why the output ends.
        if not isinstance(error, KeyboardInterrupt | BrokenPipeError):
            print(f"error: {printable(_describe(error))}", file=sys.stderr)
    finally:
        # What could not be written is still in a buffer. In an ordinary exit Python would try it again, and complain.
        os._exit(INTERRUPTED if isinstance(error, KeyboardInterrupt) else COULD_NOT_RUN)


def _describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; allow more, or check fewer files at once"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ImportError):
        return f"{error}; install traingate again"
    # The error's own text is left out, because it may quote a token.
    frames = traceback.extract_tb(error.__traceback__)[-_FRAMES_SHOWN:]
    places = ", from ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in reversed(frames))
    return f"unexpected {type(error).__name__} at {places}; this is a bug in traingate, please report it"
