"""Self-critical training (Rennie et al. 2017)."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.captioning.model import Captioner, references_of
from graphcap.captioning.rewards import Reward
from graphcap.decoders.sampling import sample
from graphcap.decoders.search import beam_search
from graphcap.graph.pruning import prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.modes import evaluating
from graphcap.runtime.prefetch import HOST, to_device


def self_critical_loss(
    model: Captioner, batch: SceneGraph, reward: Callable[..., Any]
) -> tuple[Tensor, int]:
    """-(reward - baseline) log p(sample) per token of a batch's samples, and their token count.

    One pass both draws the samples and yields their gradient, which is thus the sampler's own.
    `reward` is a `Reward`, or a function as a plug-in metric is.
    The model's `loss.*` keys give the baseline, the number of samples and their temperature.
    """
    if model.config.loss.baseline == "leave-one-out" and model.config.loss.samples < 2:
        raise GraphcapError("The leave-one-out baseline needs loss.samples of 2 or more.")
    reward, inputs = reward if isinstance(reward, Reward) else Reward(reward), []
    if reward.metric.needs_graphs:
        whole = batch if "ptr" in batch else SceneGraph.collate([batch])
        inputs = prune(to_device(whole, HOST), model.config.pruning).unbatch()
    return model.mean_over_parts(partial(_loss, model, reward, iter(inputs)), model.accept(batch))


def _loss(
    model: Captioner, reward: Reward, inputs: Iterator[SceneGraph], graph: SceneGraph
) -> tuple[Tensor, int]:
    """Of a part of the batch. `inputs` yields its graphs next, under their own label names."""
    config, vocabulary = model.config.loss, model.vocabulary
    (memory, own_loss), special, graphs = model.encode(graph), vocabulary.special, len(graph)
    limit, device = model.config.search.max_words * vocabulary.tokens_per_word, model.device
    with evaluating(model.decoder):  # It samples from the model that search will use.
        tokens, log_probs = sample(
            model.decoder.start(memory),
            graphs,
            special,
            samples=config.samples,
            max_length=limit,
            temperature=config.temperature,
            device=device,
        )
        if config.baseline == "greedy":
            with torch.no_grad():
                stepper = model.decoder.start(memory)
            greedy, _ = beam_search(
                stepper, graphs, special, beam_size=1, max_length=limit, device=device
            )
            tokens = torch.cat([tokens, F.pad(greedy, (0, 1), value=special.end)], dim=1)

    ids, each = tokens.cpu().numpy(), tokens.size(1)
    captions = list(map(vocabulary.decode, ids.reshape(graphs * each, -1).tolist()))
    references = [own for own in references_of(graph) for _ in range(each)]
    repeated = [own for own in islice(inputs, graphs) for _ in range(each)]
    rewards = reward(captions, references, repeated, device=str(device))
    own, greedy_reward = np.split(rewards.reshape(graphs, each), [config.samples], axis=1)
    if config.baseline == "greedy":
        advantage = own - greedy_reward
    else:
        advantage = own - (own.sum(1, keepdims=True) - own) / (config.samples - 1)
    count = int(((ids[:, : config.samples] != special.end).sum(-1) + 1).clip(max=limit + 1).sum())
    return own_loss - (log_probs.new_tensor(advantage) * log_probs).sum() / count, count
