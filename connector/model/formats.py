"""The forms in which a result can be sent."""

from dataclasses import dataclass

_CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
    "raw": "application/octet-stream",
}


@dataclass(frozen=True)
class Format:
    """How a query's result is written."""

    name: str = "csv"
    compression: str = "none"
    extension: str | None = None  # with its dot, in place of the format's own

    @property
    def gzipped(self) -> bool:
        """Parquet compresses inside the file, where its readers expect it."""
        return self.compression == "gzip" and self.name != "parquet"

    @property
    def ending(self) -> str:
        """What a file's name ends in."""
        extension = self.extension or f".{self.name}"
        return f"{extension}.gz" if self.gzipped else extension

    @property
    def content_type(self) -> str:
        return "application/gzip" if self.gzipped else _CONTENT_TYPES[self.name]
