"""Which metrics a study asks of its cells, and which score it tests."""

from typing import Any

from graphcap.experiments.ablation.fingerprints import metric_fingerprint
from graphcap.experiments.captions import CaptionTest
from graphcap.metrics.captions import CaptionScores
from graphcap.metrics.registry import METRICS, Metrics, find_metric, find_metrics
from graphcap.metrics.table import TABLE, built_in_terms
from graphcap.runtime.errors import GraphcapError, unknown_name
from graphcap.runtime.registry import names_code, split_options


class Scoring:
    """It holds names and no imported code, so that it can go to a worker.

    Args:
        tested: A metric, or the key of one score of `metrics`, such as `bleu_1`.
    """

    def __init__(self, tested: Any, metrics: Metrics, test: CaptionTest) -> None:
        found, self.key = find_metrics(metrics), None
        if _is_key(tested):
            keys = test.try_metrics(found).keys
            known = {key: name for name in keys for key in keys[name]}
            if tested not in known:
                raise unknown_name("metric to test", tested, [*METRICS.summaries(), *known])
            main, self.key = next(m for m in found if m.name == known[tested]), tested
        else:
            main, found = find_metric(tested), [*found, *find_metrics([tested])]
        self.metrics = {metric_fingerprint(m): m.name for m in find_metrics(found)}
        self.tested, self.default_key = metric_fingerprint(main), main.key
        self.key = self.key or (main.key if main.is_built_in else None)

    def tested_key(self, result: dict[str, Any] | None) -> str:
        """A plug-in's is that of its first score, which only a cell's result tells."""
        return self.key or (result["plug_ins"][self.tested][0] if result else self.default_key)

    def require_tested(self, scores: CaptionScores) -> None:
        if self.metrics[self.tested] not in scores.keys:
            raise GraphcapError(f"{' '.join(scores.notes)} Choose another --metric.")

    def plug_in_keys(self, scores: CaptionScores) -> dict[str, list[str]]:
        own = {digest: name for digest, name in self.metrics.items() if not built_in_terms(name)}
        return {digest: scores.keys[name] for digest, name in own.items() if name in scores.keys}

    def read(self, result: dict[str, Any]) -> dict[str, Any] | None:
        """A cell's result if it has all that is wanted, less the scores of other plug-ins."""
        if not self.metrics.keys() <= set(result["metrics"]):
            return None
        if self.tested in TABLE and self.key not in result["per_image"]:
            return None  # Format 1 kept those of three scores only.
        for digest, keys in result.get("plug_ins", {}).items():
            if digest not in self.metrics:
                result["scores"] = {k: v for k, v in result["scores"].items() if k not in keys}
        return result


def _is_key(tested: Any) -> bool:
    if not isinstance(tested, str) or names_code(tested) or ".py" in tested:
        return False
    return not built_in_terms(tested) and split_options(tested)[0] not in METRICS.summaries()
