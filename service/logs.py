"""One JSON object a line, on stderr. No line holds a user id: routes are logged by their template."""

import logging
import traceback
from datetime import UTC, datetime

import orjson

logger = logging.getLogger("idfree")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            # An exception's own text may quote an id, so only its type and place are kept.
            line["error"] = type(record.exc_info[1]).__name__
            line["stack"] = traceback.format_tb(record.exc_info[2])
        return orjson.dumps(line, default=str).decode()


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)


def log(message: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object) -> None:
    logger.log(level, message, exc_info=error, extra={"fields": fields})
