"""METEOR and SPICE, through pycocoevalcap.

It runs in a child process with a time limit, because it waits for ever once Java has died.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from tempfile import TemporaryDirectory

import psutil

from graphcap.metrics.ngrams import Sentence

START_SECONDS = 120.0
_SECONDS_PER_IMAGE = {"meteor": 0.1, "spice": 2.0}


class Unavailable(Exception):
    """Says in one line why there is no score."""


def java_metric(
    name: str, candidates: Sequence[Sentence], references: Sequence[Sequence[Sentence]]
) -> float:
    """The corpus score, in 0..1, of "meteor" or "spice"."""
    if shutil.which("java") is None:
        raise Unavailable("it needs Java, and there is no `java` on the PATH")
    texts = [[" ".join(words)] for words in candidates]
    truths = [[" ".join(words) for words in image] for image in references]
    # METEOR prints numbers in Java's locale, and reads them with a point.
    options = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} -Duser.language=en -Duser.country=US"
    environment = os.environ | {"JAVA_TOOL_OPTIONS": f"{options} -Dfile.encoding=UTF-8"}
    limit = START_SECONDS + _SECONDS_PER_IMAGE[name] * len(texts)
    pipe = subprocess.PIPE
    with (
        TemporaryDirectory() as scratch,
        psutil.Popen(
            [sys.executable, "-m", __name__, name, scratch],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=environment,
        ) as child,
    ):
        try:
            output, errors = child.communicate(json.dumps([truths, texts]).encode(), limit)
        except subprocess.TimeoutExpired:
            raise Unavailable(f"Java gave no answer in {limit:.0f} seconds") from None
        finally:
            with suppress(psutil.Error):
                for process in [*child.children(recursive=True), child]:
                    process.kill()
    if child.returncode:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(f"Java or pycocoevalcap failed ({last_line[:200]})")
    return float(output)


def _score_in_child(name: str, scratch: str) -> float:
    truths, texts = (dict(enumerate(part)) for part in json.load(sys.stdin))
    if name == "meteor":
        from pycocoevalcap.meteor.meteor import Meteor

        return float(Meteor().compute_score(truths, texts)[0])
    from pycocoevalcap.spice import spice

    spice.TEMP_DIR = spice.CACHE_DIR = scratch  # By default, inside the installed package.
    socket.setdefaulttimeout(30)  # Its first use downloads CoreNLP.
    return float(spice.Spice().compute_score(truths, texts)[0])


if __name__ == "__main__":
    try:
        with redirect_stdout(sys.stderr):
            result = _score_in_child(*sys.argv[1:])
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)  # Meteor's destructor would wait for a lock that the failure left held.
    print(result)
