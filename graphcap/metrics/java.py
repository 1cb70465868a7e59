"""Runs Java with a time limit, and METEOR through it.

pycocoevalcap's METEOR runs in a child process, because it waits for ever once Java has died.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil

from graphcap.metrics.corpus import Corpus, Score, Unavailable, jackknife

START_SECONDS = 120.0
_SECONDS_PER_IMAGE = 0.1


def joined_words(corpus: Corpus) -> list[tuple[str, list[str]]]:
    """Each caption with its references, as the COCO evaluation hands them to Java."""
    pairs = zip(corpus.words, corpus.reference_words, strict=True)
    return [(" ".join(words), list(map(" ".join, references))) for words, references in pairs]


def run_java(command: list[str], text: str = "", *, seconds: float = 0) -> bytes:
    """The output of a command that is Java or starts it, given `seconds` beyond its start."""
    if shutil.which("java") is None:
        raise Unavailable("it needs Java, and there is no `java` on the PATH")
    # METEOR prints numbers in Java's locale, and reads them with a point.
    options = f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} -Duser.language=en -Duser.country=US"
    environment = os.environ | {"JAVA_TOOL_OPTIONS": f"{options} -Dfile.encoding=UTF-8"}
    limit, pipe = START_SECONDS + seconds, subprocess.PIPE
    with psutil.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment) as child:
        try:
            output, errors = child.communicate(text.encode(), limit)
        except subprocess.TimeoutExpired:
            raise Unavailable(f"Java gave no answer in {limit:.0f} seconds") from None
        finally:
            with suppress(psutil.Error):
                for process in [*child.children(recursive=True), child]:
                    process.kill()
    if child.returncode:
        lines = errors.decode(errors="replace").strip().split("\n")
        reason = [line for line in lines if not line.startswith("\t")][-1]  # Not a stack's frame.
        raise Unavailable(f"Java or pycocoevalcap failed ({reason.strip()[:200]})")
    return bytes(output)


def meteor(corpus: Corpus) -> Score:
    command, pairs = [sys.executable, "-m", __name__], joined_words(corpus)
    output = run_java(command, json.dumps(pairs), seconds=_SECONDS_PER_IMAGE * len(pairs))
    whole, *others = json.loads(output)
    return jackknife(whole, *np.split(np.array(others), 2))


def _meteor_in_child(pairs: list[tuple[str, list[str]]]) -> list[float]:
    """The score of the corpus, of it without each image, and of each image alone."""
    from pycocoevalcap.meteor.meteor import Meteor

    scorer = Meteor()
    statistics = np.array([scorer._stat(*pair).split() for pair in pairs], float)
    alone = statistics.tolist()
    # A row begins with both lengths, and ends with the chunks and both counts of matched words.
    # In a corpus, METEOR counts no chunk for a caption that matches whole and in order.
    statistics[(statistics[:, :2] == statistics[:, -2:]).all(1) & (statistics[:, -3] == 1), -3] = 0
    totals, java = statistics.sum(0), scorer.meteor_p
    rows = [" ".join(map(str, row)) for row in [totals, *(totals - statistics), *alone]]
    java.stdin.write(f"EVAL ||| {' ||| '.join(rows)}\n".encode())
    java.stdin.flush()
    return [float(java.stdout.readline()) for _ in rows]


if __name__ == "__main__":
    try:
        print(json.dumps(_meteor_in_child(json.load(sys.stdin))))
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)  # Meteor's destructor would wait for a lock that the failure left held.
