"""Does a captioner say what its graph says? `python -m benchmarks.pairs RUN`

A pair is said rightly when both captions hold every fact of their graphs. The judge is a strict
rule on the order of words, and no model: it fails some right captions, such as paraphrases.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from graphcap import Captioner, SceneGraph

PAIRS = Path(__file__).with_name("pairs.txt")
_SAID_AS = {"2": "two", "3": "three", "4": "four", "gray": "grey", "wooden": "wood"}
_ARTICLE = r"(?:(?:a|an|the|some|and) )*"
_IS = r"(?:(?:that|which|who) )?(?:(?:is|are) )?"


def read_pairs(path: Path = PAIRS) -> list[tuple[str, SceneGraph, SceneGraph]]:
    """Each pair with its section."""
    pairs, section = [], ""
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line.startswith("("):
            first, second = map(SceneGraph.from_text, line.split("|"))
            pairs.append((section, first, second))
    return pairs


def _either(word: str) -> str:
    return f"(?:{word}|{_SAID_AS.get(word, word)})"


def _inflected(predicate: str) -> str:
    """Its first word may have a regular ending."""
    verb, space, rest = predicate.partition(" ")
    forms = f"{verb}(?:e?s|d|{verb[-1]}?(?:ing|ed))?|{verb[:-1]}(?:ing|ies|ied)"
    return f"(?:{forms}){space}{rest}" if len(verb) > 2 else predicate


def says(caption: str, graph: SceneGraph) -> bool:
    """Whether each attribute stands at its object, and each predicate between its two ends."""
    names, attributes = graph.object_names(), graph.attributes()

    def qualities(node: int) -> str:
        own = "|".join(_either(name) for owner, name in attributes if owner == node)
        return f"(?:(?:{own or '$^'}|and) )*"

    def phrase(node: int) -> str:
        return f"{_ARTICLE}{qualities(node)}{names[node]}"

    patterns = [rf"\b{name}\b" for name in names]
    for node, quality in ((node, _either(name)) for node, name in attributes):
        before = f"{quality} {qualities(node)}{names[node]}"
        patterns.append(rf"\b(?:{before}|{names[node]} (?:is|are) {qualities(node)}{quality})\b")
    for subject, predicate, target in graph.relations():
        # Another fact of the same subject may come between: "a man wearing a hat holding a cup".
        others = [(p, o) for s, p, o in graph.relations() if s == subject and o != target]
        between = "".join(f"(?:{_inflected(p)} {phrase(o)} (?:and )?)?" for p, o in others)
        verb = f"{_IS}{_inflected(predicate)} "
        if any(p == predicate for p, _ in others):
            verb = f"(?:{verb}|(?<=and ))"
        patterns.append(rf"\b{names[subject]} {_IS}{between}{verb}{phrase(target)}\b")
    return all(re.search(pattern, caption) for pattern in patterns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--pairs", type=Path, default=PAIRS)
    arguments = parser.parse_args()
    model, pairs = Captioner.load(arguments.run, "cpu"), read_pairs(arguments.pairs)
    graphs = [graph for _, *both in pairs for graph in both]
    captions = model.generate(SceneGraph.collate(graphs))
    verdicts, right = list(map(says, captions, graphs)), Counter[str]()
    for place, (graph, caption) in enumerate(zip(graphs, captions, strict=True)):
        if not verdicts[place]:
            print(f"{graph.to_text()}: {caption}")
        right[pairs[place // 2][0]] += place % 2 and verdicts[place - 1] and verdicts[place]
    for section, count in Counter(section for section, *_ in pairs).items():
        print(f"{section}: {right[section]} of {count}")
    print(f"Said rightly: {right.total()} of {len(pairs)} pairs")


if __name__ == "__main__":
    main()
