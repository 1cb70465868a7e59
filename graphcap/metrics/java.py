"""METEOR and SPICE, through pycocoevalcap.

It runs in a child process with a time limit, because it waits for ever once Java has died.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from graphcap.metrics.corpus import Corpus, Score, Unavailable, jackknife

START_SECONDS = 120.0
_SECONDS_PER_IMAGE = {"meteor": 0.1, "spice": 2.0}


def meteor(corpus: Corpus) -> Score:
    whole, *others = _run_child("meteor", corpus)
    return jackknife(whole, *np.split(np.array(others), 2))


def spice(corpus: Corpus) -> list[float]:
    return _run_child("spice", corpus)


def _run_child(name: str, corpus: Corpus) -> list[float]:
    if shutil.which("java") is None:
        raise Unavailable("it needs Java, and there is no `java` on the PATH")
    texts = [[" ".join(words)] for words in corpus.words]
    truths = [[" ".join(words) for words in image] for image in corpus.reference_words]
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
    return list(json.loads(output))


def _meteor_in_child(truths: dict[int, Any], texts: dict[int, Any]) -> list[float]:
    """The score of the corpus, of it without each image, and of each image alone."""
    from pycocoevalcap.meteor.meteor import Meteor

    scorer = Meteor()
    statistics = np.array([scorer._stat(texts[n][0], truths[n]).split() for n in texts], float)
    alone = statistics.tolist()
    # A row begins with both lengths, and ends with the chunks and both counts of matched words.
    # In a corpus, METEOR counts no chunk for a caption that matches whole and in order.
    statistics[(statistics[:, :2] == statistics[:, -2:]).all(1) & (statistics[:, -3] == 1), -3] = 0
    totals, java = statistics.sum(0), scorer.meteor_p
    rows = [" ".join(map(str, row)) for row in [totals, *(totals - statistics), *alone]]
    java.stdin.write(f"EVAL ||| {' ||| '.join(rows)}\n".encode())
    java.stdin.flush()
    return [float(java.stdout.readline()) for _ in rows]


def _score_in_child(name: str, scratch: str) -> list[float]:
    truths, texts = (dict(enumerate(part)) for part in json.load(sys.stdin))
    if name == "meteor":
        return _meteor_in_child(truths, texts)
    from pycocoevalcap.spice import spice

    spice.TEMP_DIR = spice.CACHE_DIR = scratch  # By default, inside the installed package.
    socket.setdefaulttimeout(30)  # Its first use downloads CoreNLP.
    return [image["All"]["f"] for image in spice.Spice().compute_score(truths, texts)[1]]


if __name__ == "__main__":
    try:
        with redirect_stdout(sys.stderr):
            result = _score_in_child(*sys.argv[1:])
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)  # Meteor's destructor would wait for a lock that the failure left held.
    print(json.dumps(result))
