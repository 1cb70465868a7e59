"""The official SPICE (Anderson et al. 2016): pycocoevalcap's jar, unchanged, on any Java from 8.

The jar writes through the JavaScript engine that Java 15 removed, so it is given Rhino. Its cache
of parses reads private fields, so those packages are opened to it.
"""

import hashlib
import json
import logging
import os
import shutil
from http.client import HTTPException
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from platformdirs import user_cache_path

from graphcap.metrics.corpus import Corpus, Unavailable
from graphcap.metrics.java import joined_words, run_java
from graphcap.runtime.outputs import sole_writer, whole_file

log = logging.getLogger(__name__)

REPOSITORY = "https://repo.maven.apache.org/maven2"
# Each jar's path there, and its SHA-256.
JARS = {
    "org/mozilla/rhino/1.7.15/rhino-1.7.15.jar": (
        "2427fdcbc149ca0a25ccfbb7c71b01f39ad42708773a47816cd2342861766b63"
    ),
    "org/mozilla/rhino-engine/1.7.15/rhino-engine-1.7.15.jar": (
        "b7bbb6724812a8ba6c650cf4a1e655a24af4d73a321add5a64a54c2d5963ce00"
    ),
    "edu/stanford/nlp/stanford-corenlp/3.6.0/stanford-corenlp-3.6.0.jar": (
        "d341d5863276f55782c5ef73212222d6b3b48e02ae1951ab6de7618d28b12742"
    ),
    "edu/stanford/nlp/stanford-corenlp/3.6.0/stanford-corenlp-3.6.0-models.jar": (
        "d285157bd7887ee3018094b5dbae092e49088b023361ccdb550ee1daf9b2c9bd"
    ),
}
_SECONDS_PER_IMAGE = 2.0
_OPENED = "lang", "util", "math", "net", "text", "nio", "io", "util.concurrent"
_JAVA = [
    "java",
    "-Xmx8G",
    "-XX:+IgnoreUnrecognizedVMOptions",  # Java 8 has no modules.
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED),
]


def spice(corpus: Corpus, *, jars: str | Path | None = None) -> list[float]:
    """`jars` is a folder with any of `JARS`. The others are downloaded to the user's cache."""
    run_java(["java", "-version"])  # Before any download.
    installed = Path(str(files("pycocoevalcap.spice")))
    if jars and not Path(jars).expanduser().is_dir():
        raise Unavailable(f"{jars} is no folder. Name the one that holds CoreNLP 3.6.0's jars")
    folders = [Path(jars).expanduser()] if jars else []
    folders.append(installed / "lib")  # Where pycocoevalcap itself downloads CoreNLP.
    class_path = [*(_find_jar(jar, folders) for jar in JARS), installed / "spice-1.0.jar"]
    items = [
        {"image_id": place, "test": caption, "refs": references}
        for place, (caption, references) in enumerate(joined_words(corpus))
    ]
    with TemporaryDirectory() as scratch:
        source, target = Path(scratch, "captions.json"), Path(scratch, "scores.json")
        source.write_text(json.dumps(items), encoding="utf-8")
        command = [*_JAVA, "-cp", os.pathsep.join(map(str, class_path))]
        command += ["edu.anu.spice.SpiceScorer", str(source), "-out", str(target), "-silent"]
        seconds, parses = _SECONDS_PER_IMAGE * len(items), _folder() / "parses"
        try:
            parses.mkdir(parents=True, exist_ok=True)
            run_java([*command, "-cache", str(parses)], seconds=seconds)
        except (OSError, Unavailable):  # The cache needs x86, and captions of under 512 bytes.
            run_java(command, seconds=seconds)
        return [image["scores"]["All"]["f"] for image in json.loads(target.read_bytes())]


def _folder() -> Path:
    return user_cache_path("graphcap") / "spice"


def _find_jar(jar: str, folders: list[Path]) -> Path:
    name, url = jar.rpartition("/")[2], f"{REPOSITORY}/{jar}"
    cached = _folder() / name
    if found := next(filter(Path.is_file, [*(folder / name for folder in folders), cached]), None):
        return found
    try:
        with sole_writer(cached, wait=True):
            if not cached.exists():  # Another process may have fetched it meanwhile.
                log.info(f"Downloading {name} for SPICE, once.")
                _download(url, cached, JARS[jar])
    except (OSError, HTTPException) as error:
        raise Unavailable(
            f"{url} could not be downloaded ({error}). Put that file in a folder, and name it as "
            "--metrics 'spice[jars=FOLDER]'"
        ) from None
    return cached


def _download(url: str, path: Path, sha256: str) -> None:
    with whole_file(path) as draft, urlopen(url, timeout=30) as reply, draft.open("w+b") as file:
        shutil.copyfileobj(reply, file)
        file.seek(0)
        if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            raise OSError("its checksum is wrong")
