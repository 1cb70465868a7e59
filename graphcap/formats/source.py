"""An input file, plain, inside a zip or already loaded, whose faults become one clear message."""

import codecs
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import msgspec

from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.limits import MAX_RECORD_CHARACTERS

_CHUNK = 1 << 20
_OPENING = re.compile(r"\s*([\[{])\s*")
_SEPARATOR = re.compile(r"\s*([,:\]}])\s*")
_TABLES = ("*.csv", "*.tsv", "*.jsonl", "*.parquet", "*/metadata.csv", "*/metadata.jsonl")


class Source:
    def __init__(self, path: Path, member: str | None = None) -> None:
        self.path, self.member = path, member
        self.name = Path(member or path).name
        self.folder_name = Path(member or "").parent.name or path.absolute().parent.name

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    @staticmethod
    def all_in(path: "Input") -> "list[Source]":
        """The file itself, the data files in a zip, or the tables in a folder that has any."""
        if isinstance(path, Source):
            return [path]
        whole = Source(Path(path))
        if not whole.path.exists():
            raise whole.error("no such file. Check the path.")
        if whole.is_folder and not next(whole.path.glob("*.npz"), None):
            tables = sorted(file for pattern in _TABLES for file in whole.path.glob(pattern))
            return [Source(file) for file in tables if not file.name.startswith(".")] or [whole]
        if whole.path.suffix.lower() != ".zip":
            return [whole]
        with whole._faults(), zipfile.ZipFile(whole.path) as archive:
            members = [Source(whole.path, name) for name in archive.namelist()]
        for suffixes in (r"json|h5|tsv(\.\d+)?", r"csv|jsonl|parquet|(?<!lemma\.)token(\.txt)?"):
            wanted = re.compile(rf"[^.].*\.({suffixes})", re.IGNORECASE)
            if found := [member for member in members if wanted.fullmatch(member.name)]:
                return found
        raise whole.error("the zip holds no .json, .h5 or table. Unzip it, and name a part.")

    @staticmethod
    def of(path: "Input") -> "Source":
        first, *others = Source.all_in(path)
        if others:
            names = some(source.name for source in (first, *others))
            raise GraphcapError(f"{path} holds several files ({names}). Name one, unzipped.")
        return first

    @property
    def is_folder(self) -> bool:
        return self.path.is_dir()

    @cached_property
    def head(self) -> bytes:
        """The first bytes, without a byte order mark."""
        with self.open("rb") as file:
            head: bytes = file.read(4096)
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise self.error("this is not UTF-8 text. Save it as UTF-8.")
        return head.removeprefix(codecs.BOM_UTF8)

    @cached_property
    def json_opening(self) -> str:
        """`[` for a JSON list or JSON Lines, `{` for an object or an empty file, else nothing."""
        if self.is_json_lines:
            return "["
        opening = re.match(rb"\s*(\[(?!\s*\()|\{|$)", self.head)
        return (opening[1].decode() or "{") if opening else ""

    @cached_property
    def is_json_lines(self) -> bool:
        """By its suffix, or by a second record that starts the line after the first's end."""
        is_named = self.name.lower().endswith((".jsonl", ".ndjson"))
        return (
            re.match(rb"\s*\{.*" + (b"" if is_named else rb"\}\s*\n\s*\{"), self.head) is not None
        )

    @property
    def unit(self) -> str:
        """What `records` counts."""
        return "line" if self.is_json_lines else "record"

    def companion(self, pattern: str) -> "Source | None":
        """A file matching `pattern` in the same zip or folder, itself maybe zipped."""
        folder = self.path.parent
        places = [self.path] if self.member else []
        for place in [*places, *sorted(folder.glob(pattern)), *folder.glob(f"{pattern}.zip")]:
            for source in Source.all_in(place):
                if fnmatch(source.name, pattern):
                    return source
        return None

    def error(self, message: str) -> GraphcapError:
        return GraphcapError(f"{self}: {message}")

    @contextmanager
    def open(self, mode: str = "r") -> Iterator[IO[Any]]:
        place: Any = self.path
        with self._faults():
            if self.member:
                place = zipfile.Path(self.path, self.member)
            with place.open("rb") if "b" in mode else place.open(encoding="utf-8-sig") as file:
                yield file

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, with their numbers."""
        with self.open() as file:
            bounded = iter(lambda: file.readline(MAX_RECORD_CHARACTERS), "")
            for number, line in enumerate(bounded, 1):
                if len(line) == MAX_RECORD_CHARACTERS or "\0" in line:
                    raise self.error(f"line {number} is not text. Save the file as UTF-8.")
                if line := line.strip():
                    yield number, line

    @cached_property
    def document(self) -> Any:
        """The whole JSON value."""
        with self.open("rb") as file:
            data = file.read().removeprefix(codecs.BOM_UTF8)
            try:
                return msgspec.json.decode(data)
            except msgspec.DecodeError:  # The slower decoder reads NaN, and says where a fault is.
                return json.loads(data.decode())

    def records(self) -> Iterator[tuple[Any, Any]]:
        """The (position, item) of a JSON list or (key, value) of an object, in constant memory."""
        if self.is_json_lines:
            for number, line in self.lines():
                try:
                    yield number, json.loads(line)
                except json.JSONDecodeError as error:
                    raise self._broken_json(f"line {number}", error) from None
            return
        with self.open() as file:
            reader = _JsonReader(file)
            position = 0
            try:
                opening = reader.take(_OPENING, "[{")
                closing = "]" if opening == "[" else "}"
                mark = reader.take(_SEPARATOR, closing) if reader.at(closing) else ","
                while mark == ",":
                    position += 1
                    key = position
                    if opening == "{":
                        key = reader.value()
                        reader.take(_SEPARATOR, ":")
                    yield key, reader.value()
                    mark = reader.take(_SEPARATOR, "," + closing)
                reader.finish()
            except json.JSONDecodeError as error:
                raise self._broken_json(f"record {position or 1:,}", error) from None

    def convert[T](self, value: Any, shape: type[T], record: str | None = None) -> T:
        """A JSON value as `shape`. Numbers in quotes count as numbers."""
        try:
            return msgspec.convert(value, shape, strict=False)
        except msgspec.ValidationError as error:
            where = f"{record}: " if record else ""
            raise self.error(f"{where}{error}. Correct or remove that record.") from None

    def _broken_json(self, where: str, error: json.JSONDecodeError) -> GraphcapError:
        if not error.doc.strip():
            return self.error("the file is empty. Download or write it again.")
        return self.error(
            f"the JSON is cut short or broken at {where} ({error.msg}). "
            "Download or write the file again."
        )

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except json.JSONDecodeError as error:
            raise self._broken_json(f"line {error.lineno}, column {error.colno}", error) from None
        except UnicodeDecodeError:
            raise self.error("this is not UTF-8 text. Save it as UTF-8.") from None
        except RecursionError:
            raise self.error("the JSON is nested too deeply. Is it the right file?") from None
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise self.error("the zip is cut short or broken. Download it again.") from None
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise self.error(f"{error.strerror}. Check the path.") from None


class Loaded(Source):
    """What a JSON file would hold, given from Python. `name` stands for it in messages."""

    is_folder = is_json_lines = False
    head = b""

    def __init__(self, value: Any, name: str) -> None:
        super().__init__(Path(name))
        self.document = dict(value) if isinstance(value, Mapping) else list(value)
        self.json_opening = "{" if isinstance(value, Mapping) else "["

    def records(self) -> Iterator[tuple[Any, Any]]:
        is_list = self.json_opening == "["
        return enumerate(self.document, 1) if is_list else iter(self.document.items())

    def companion(self, pattern: str) -> None:
        return None


Input = str | Path | Source
FileOrValue = Input | Mapping[Any, Any] | Sequence[Any]


def as_source(given: FileOrValue, name: str) -> Source:
    """A file, or a dict or list in place of one."""
    if isinstance(given, Mapping | list | tuple):
        return Loaded(given, name)
    if not isinstance(given, Input):
        raise GraphcapError(f"{name}: give a path, a dict or a list, not a {type(given).__name__}.")
    return Source.of(given)


class _JsonReader:
    """The standard decoder over a sliding window: faster than ijson, and it reads NaN."""

    def __init__(self, file: IO[str]) -> None:
        self.file, self.text, self.position = file, "", 0
        self.decode = json.JSONDecoder().raw_decode

    def _extend(self) -> bool:
        more = self.file.read(max(_CHUNK, len(self.text) - self.position))
        if more:
            self.text, self.position = self.text[self.position :] + more, 0
        return bool(more)

    def at(self, mark: str) -> bool:
        return self.text.startswith(mark, self.position)

    def take(self, pattern: re.Pattern[str], marks: str) -> str:
        if len(self.text) - self.position < _CHUNK // 2:
            self._extend()
        match = pattern.match(self.text, self.position)
        if not match or match[1] not in marks:
            raise json.JSONDecodeError(f"Expecting one of {marks}", self.text, self.position)
        self.position = match.end()
        return match[1]

    def value(self) -> Any:
        while True:
            try:
                value, self.position = self.decode(self.text, self.position)
                return value
            except json.JSONDecodeError as error:
                if len(self.text) - self.position > MAX_RECORD_CHARACTERS:
                    error.msg += f", or it is over {MAX_RECORD_CHARACTERS >> 20} MB"
                    raise
                if not self._extend():
                    raise

    def finish(self) -> None:
        if self.position < len(self.text):
            raise json.JSONDecodeError("Extra data", self.text, self.position)
