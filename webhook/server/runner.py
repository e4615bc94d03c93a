"""Runs the service under gunicorn."""

import datetime
import gc
import itertools
import logging
import os
import resource
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from typing import Any

import orjson
from gunicorn import glogging
from gunicorn.app.base import BaseApplication

from webhook.manifests.document import InputError
from webhook.server.connections import MAX_CONNECTIONS, State
from webhook.server.service import Options, Service
from webhook.server.worker import ConnectionWorker

# The log is one JSON object on each line of standard error.


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(timespec="milliseconds")
        message = record.getMessage().encode(errors="replace").decode()
        line = {"time": time, "level": record.levelname.lower(), "message": message} | getattr(record, "fields", {})
        if record.exc_info and record.exc_info[0]:
            # The exception's text is left out, because it may quote the object.
            frames = traceback.extract_tb(record.exc_info[2])[-12:]
            line |= {"error": record.exc_info[0].__name__, "stack": [f"{f.filename}:{f.lineno}" for f in frames]}
        text = orjson.dumps(line).decode()
        # JSON leaves some control characters unescaped, and a terminal or a log shipper would act on them.
        return text if text.isprintable() else "".join(map(_escaped_if_unprintable, text))


def _escaped_if_unprintable(character: str) -> str:
    if character.isprintable():
        return character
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


log = logging.getLogger("traingate")

# A connection takes two, and the rest are for files and calls to the API server.
_OPEN_FILES = 3 * MAX_CONNECTIONS


class _Logger(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.WARNING
        self.error_log.setLevel(self.loglevel)
        self.error_log.handlers = [handler()]

    def access(self, *_: Any) -> None:
        """The reviewer logs what is worth a line."""


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, service: Service) -> None:
        self.service = service
        self._newest: ConnectionWorker
        self._slots_in_use: set[int] = set()
        super().__init__()

    def load_config(self) -> None:
        options = self.service.options
        settings = {
            "bind": options.bind,
            "workers": options.workers,
            "worker_class": ConnectionWorker,
            "keepalive": State.IDLE.value,
            "graceful_timeout": int(options.drain_seconds) + 15,
            "http_parser": "python",
            "forwarded_allow_ips": "",
            "control_socket_disable": True,
            "logger_class": _Logger,
            "proc_name": "traingate",
            "pre_fork": lambda master, worker: self._prepare(worker),
            "child_exit": lambda master, worker: self._forget(worker),
            "when_ready": lambda master: self._start_master(),
        }
        for key, value in settings.items():
            self.cfg.set(key, value)

    def _start_master(self) -> None:
        # gunicorn would replace every worker, and each new one would list the cluster again. It has no setting or
        # hook that prevents this, so its handler is replaced.
        signal.signal(
            signal.SIGHUP, lambda *_: log.info("SIGHUP is not needed: changed files are reloaded within seconds")
        )
        self.service.start_reconciling()

    def _prepare(self, worker: ConnectionWorker) -> None:
        tls = self.service.tls
        worker.slot = next(slot for slot in itertools.count() if slot not in self._slots_in_use)
        self._slots_in_use.add(worker.slot)
        worker.drain_seconds = self.service.options.drain_seconds
        worker.tls_context = None if tls is None else lambda: tls.value.context
        self._newest = worker
        # What the master loaded stays shared with the workers only while no collection writes to it.
        gc.collect()
        gc.freeze()
        # A review makes a few thousand containers and frees them itself; at the default of 700 each would be scanned.
        gc.set_threshold(20_000)

    def _forget(self, worker: ConnectionWorker) -> None:
        self.service.forget_worker(worker)
        self._slots_in_use.discard(worker.slot)

    def load(self) -> Any:
        return self.service.start_worker(self._newest)


def _check_address(bind: str) -> None:
    """gunicorn would retry for five seconds, and then say less."""
    host, _, port = bind.rpartition(":")
    try:
        if not host or not port.isdigit():
            raise OSError(0, "expected HOST:PORT, such as 0.0.0.0:8443")
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(f"cannot listen on {bind}: {getattr(error, 'strerror', error)}; change --bind") from None


def serve(options: Options) -> None:
    """Returns only by SystemExit. Raises InputError or InputErrors if it cannot start."""
    configure()
    _check_address(options.bind)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    folder, master = tempfile.mkdtemp(prefix="traingate-"), os.getpid()
    try:
        service = Service(options, folder)
        if service.tls is None:
            log.warning("serving plain HTTP, which an API server will not call; give --tls-cert and --tls-key")
        if options.credentials is None:
            log.info("there is no cluster to read, so what needs a runtime or a namespace is reported as unchecked")
        log.info("serving on %s", options.bind, extra={"fields": {"policies": len(service.rules.value.policies)}})
        _Application(service).run()
    finally:
        # Workers leave through here too.
        if os.getpid() == master:
            shutil.rmtree(folder, ignore_errors=True)
