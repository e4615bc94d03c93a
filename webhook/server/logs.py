"""One JSON object per line on standard error."""

import datetime
import logging
import sys
import traceback

import orjson


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(timespec="milliseconds")
        message = record.getMessage().encode(errors="replace").decode()
        line = {"time": time, "level": record.levelname.lower(), "message": message} | getattr(record, "fields", {})
        if record.exc_info and record.exc_info[0]:
            # Without the exception's text, which may quote the object.
            frames = traceback.extract_tb(record.exc_info[2])[-12:]
            line |= {"error": record.exc_info[0].__name__, "stack": [f"{f.filename}:{f.lineno}" for f in frames]}
        text = orjson.dumps(line).decode()
        # JSON leaves these as they are, and a terminal or a log shipper would act on them.
        return text if text.isprintable() else "".join(c if c.isprintable() else _escaped(c) for c in text)


def _escaped(character: str) -> str:
    units = character.encode("utf-16-be").hex()
    return "".join(f"\\u{units[start : start + 4]}" for start in range(0, len(units), 4))


def handler() -> logging.Handler:
    lines = logging.StreamHandler(sys.stderr)
    lines.setFormatter(_JsonLines())
    return lines


def configure() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[handler()], force=True)
    logging.getLogger("traingate").setLevel(logging.INFO)
    logging.captureWarnings(True)
