"""Which captions are wanted of each graph: the best, samples, or the user's own."""

import logging
from collections.abc import Sequence
from random import Random

import torch

from graphcap.captioning.generation import Candidate, Inputs, Search, check_count, check_temperature
from graphcap.pipeline.result import Result
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.isolation import isolated
from graphcap.runtime.limits import MAX_CAPTION_CHARACTERS
from graphcap.text.vocabulary import training_words

log = logging.getLogger(__name__)


class Request:
    """The options of one `Pipeline.stream`, which it documents."""

    def __init__(
        self,
        model: Search,
        *,
        n_best: int | None,
        samples: int | None,
        temperature: float,
        seed: int,
        given: str | Sequence[str],
    ) -> None:
        self.model, self.n_best, self.samples = model, n_best, samples
        self.temperature, self._seeds = temperature, Random(seed)
        self.given = [given] if isinstance(given, str) else list(given)
        for count in (n_best, samples, len(self.given) or None):
            if count is not None:
                check_count(count)
        check_temperature(temperature)
        if temperature != 1 and not samples:
            raise GraphcapError("--temperature only changes samples. Add --samples N.")
        self._given_tokens = list(map(self._tokens, self.given))

    def _tokens(self, caption: str) -> list[int]:
        vocabulary = self.model.vocabulary
        words = training_words(caption, vocabulary.tokenizer)
        if not words or len(caption) > MAX_CAPTION_CHARACTERS:
            raise GraphcapError(
                f"--given '{caption[:40]}': give a caption with a word in it, of at most "
                f"{MAX_CAPTION_CHARACTERS:,} characters."
            )
        forbidden = set(vocabulary.special.forbidden)
        if unknown := [w for w in dict.fromkeys(words) if forbidden & set(vocabulary.tokens(w))]:
            log.warning(
                f"The model does not know {some(map(repr, unknown))}. It scores '{caption}' as "
                "if any rare word stood there."
            )
        return vocabulary.tokens(caption)

    @isolated()
    def answer(self, inputs: Inputs, results: Sequence[Result]) -> None:
        """Writes the captions of an accepted batch into its results."""
        model = self.model
        for result, best in zip(results, model.write_best(inputs, self.n_best or 1), strict=True):
            if best:
                result.caption, result.log_prob = best[0]
            if self.n_best:
                result.candidates = best
        if self.samples:
            _default_generator(model.device).manual_seed(self._seeds.getrandbits(32))
            drawn = model.write_samples(inputs, self.samples, temperature=self.temperature)
            for result, own in zip(results, drawn, strict=True):
                result.samples = own
        if self.given:
            table = model.log_probs(inputs, [self._given_tokens] * len(results))
            for result, log_probs in zip(results, table.tolist(), strict=True):
                result.given = list(map(Candidate, self.given, log_probs)) if result.caption else []


def _default_generator(device: torch.device) -> torch.Generator:
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index]
    return torch.default_generator
