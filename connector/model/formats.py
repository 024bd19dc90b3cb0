"""The forms in which a result can be sent."""

from dataclasses import dataclass

_CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
}


@dataclass(frozen=True)
class Format:
    name: str = "csv"
    compression: str = "none"

    @property
    def gzipped(self) -> bool:
        """Parquet compresses inside the file, where its readers expect it."""
        return self.compression == "gzip" and self.name != "parquet"

    @property
    def extension(self) -> str:
        return f".{self.name}" + ".gz" * self.gzipped

    @property
    def content_type(self) -> str:
        return "application/gzip" if self.gzipped else _CONTENT_TYPES[self.name]
