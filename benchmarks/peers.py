"""Drives the peers' own code, from checkouts that the user provides."""

import contextlib
import io
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from pycocoevalcap.cider.cider import Cider
from torch import Tensor, nn

from benchmarks.timing import Work
from graphcap.captioning.model import Captioner
from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.encoders.gated_gcn import GatedGCN
from graphcap.runtime.devices import autocast
from graphcap.runtime.prefetch import to_device
from graphcap.runtime.settings import Precision
from graphcap.text.vocabulary import END, START, UNKNOWN


class _Reward(Cider):
    """The peer's scorer is a submodule of its own. pycocoevalcap's is the same algorithm."""

    def compute_score(self, references: Any, results: Any) -> Any:
        return super().compute_score(references, {r["image_id"]: r["caption"] for r in results})


class UpDownPeer:
    """ImageCaptioning.pytorch's Up-Down, with weights that compute what `run` computes."""

    def __init__(self, peers: Path, run: Captioner, store: Store) -> None:
        self.run, self.store = run, store
        root = peers / "ImageCaptioning.pytorch"
        sys.path.insert(0, str(root))
        # Its package imports every model, and with them libraries that Up-Down does not need.
        models = sys.modules["captioning.models"] = ModuleType("captioning.models")
        models.__path__ = [str(root / "captioning" / "models")]
        stand_ins = {
            name: mock.MagicMock() for name in ("six", "six.moves") if not find_spec("six")
        }
        sys.modules.update(stand_ins)
        with contextlib.redirect_stdout(io.StringIO()):
            import_module("captioning.utils.rewards").CiderD_scorer = _Reward()  # type: ignore[attr-defined]
        decoder, width = run.config.decoder, run.manifest.feature_width
        options = SimpleNamespace(
            vocab_size=len(run.words) - 1,
            vocab={},
            input_encoding_size=decoder.embedding,
            rnn_size=decoder.hidden,
            att_hid_size=decoder.attention,
            num_layers=2,
            drop_prob_lm=decoder.dropout,
            fc_feat_size=width,
            att_feat_size=width,
            max_length=run.config.search.max_words,
            label_smoothing=0,
            structure_loss_type="new_self_critical",
            use_ppo=0,
            sc_sample_method="greedy",
            sc_beam_size=1,
            train_sample_method="sample",
            train_beam_size=1,
            train_sample_n=run.config.loss.samples,
            cider_reward_weight=1,
            bleu_reward_weight=0,
        )
        self.model = import_module("captioning.models.AttModel").UpDownModel(options).to(run.device)
        self.loss = import_module("captioning.modules.loss_wrapper").LossWrapper(
            self.model, options
        )
        self.optimizer = torch.optim.Adam(self.model.parameters(), 1e-9)
        self._copy_weights(run.model.state_dict())

    @torch.no_grad()
    def _copy_weights(self, ours: dict[str, Tensor], shift: float = 8.0) -> None:
        """Its three ReLUs are kept open by a shift, which the next layer's bias takes out again."""
        decoder = {key.removeprefix("decoder."): value for key, value in ours.items()}
        project, project_bias = (
            ours[f"branches.0.embedding.features.{k}"] for k in ("weight", "bias")
        )
        hidden = decoder["output.weight"].size(1)
        from_second, from_first = decoder["first_gates.weight"].split(hidden, 1)
        context, first, second = decoder["second_gates.weight"].split(hidden, 1)
        shifted = torch.cat([decoder["mean_gates.weight"], decoder["word_gates.weight"]], 1)
        embedding, output_bias = decoder["embedding.weight"] + shift, decoder["output.bias"].clone()
        embedding[END] = embedding[START]  # It has one token for both.
        output_bias[[START, UNKNOWN]] = -1e4
        key = decoder["attentions.0.key.weight"]
        theirs = {
            "embed.0.weight": embedding,
            **{f"{name}.0.weight": project for name in ("fc_embed", "att_embed")},
            **{f"{name}.0.bias": project_bias + shift for name in ("fc_embed", "att_embed")},
            "ctx2att.weight": key,
            "ctx2att.bias": decoder["attentions.0.key.bias"] - shift * key.sum(1),
            "core.attention.h2att.weight": decoder["attentions.0.query.weight"],
            "core.attention.alpha_net.weight": decoder["attentions.0.score.weight"],
            "core.att_lstm.weight_ih": torch.cat([from_second, shifted], 1),
            "core.att_lstm.weight_hh": from_first,
            "core.att_lstm.bias_ih": decoder["word_gates.bias"] - shift * shifted.sum(1),
            "core.lang_lstm.weight_ih": torch.cat([context, first], 1),
            "core.lang_lstm.weight_hh": second,
            "core.lang_lstm.bias_ih": decoder["second_gates.bias"] - shift * context.sum(1),
            "logit.weight": decoder["output.weight"],
            "logit.bias": output_bias,
        }
        for name, parameter in self.model.named_parameters():
            parameter.copy_(theirs.get(name, torch.zeros_like(parameter)))

    def _features(self, images: np.ndarray) -> Tensor:
        graphs = to_device(read_batch(self.store, images), self.run.device)
        return graphs.features.unflatten(0, (len(images), -1))

    def train_step(self, images: np.ndarray, precision: Precision, *, self_critical: bool) -> Work:
        """Its batch is loaded beforehand. It wants a zero before and after each caption's words."""
        limit, encode = self.run.config.text.max_words, self.run.vocabulary.encode
        rows = [[encode(c.split()[:limit]) for c in own] for own in self.store.captions(images)]
        padded = [[[0, *words, *[0] * (limit + 1 - len(words))] for words in own] for own in rows]
        labels, features = torch.tensor(padded, device=self.run.device), self._features(images)
        masks = torch.cat([torch.ones_like(labels[..., :2]), labels[..., 1:-1] > 0], -1).float()
        truths = list(labels[..., 1:-1].cpu().numpy())
        inputs = features.mean(1), features, labels, masks, None, truths, np.arange(len(labels))

        def work() -> None:
            self.model.train()
            self.optimizer.zero_grad()
            with contextlib.redirect_stdout(io.StringIO()), autocast(precision, self.run.device):
                loss = self.loss(*inputs, self_critical, False, False)["loss"]
            loss.backward()
            nn.utils.clip_grad_value_(self.model.parameters(), 0.1)
            self.optimizer.step()

        return work

    def beam_search(self, images: np.ndarray, precision: Precision) -> Callable[[], list[str]]:
        features = self._features(images)
        options = {"beam_size": self.run.config.search.beam_size, "sample_n": 1}

        @torch.no_grad()
        def work() -> list[str]:
            self.model.eval()
            with autocast(precision, self.run.device):
                found = self.model(features.mean(1), features, None, opt=options, mode="sample")
            return list(map(self.run.vocabulary.decode, found[0].tolist()))

        return work


def xmodaler_encoder(peers: Path, ours: GatedGCN) -> Callable[[Tensor, Tensor], Tensor]:
    """From [graphs, nodes, channels] and [graphs, nodes, nodes] labels to new nodes.

    It has the weights of `ours`, and a label of 0 is no edge.
    """
    layer: Any = ours.layers[0]
    labels, channels = layer.label_bias.shape
    config = mock.MagicMock(configurable=lambda function: function)
    registry = mock.MagicMock()
    registry.ENCODER_REGISTRY.register.return_value = lambda cls: cls
    stand_ins = {
        "xmodaler": mock.MagicMock(),
        "xmodaler.config": config,
        "xmodaler.build": registry,
    }
    file = peers / "xmodaler" / "xmodaler" / "modeling" / "encoder" / "gcn_encoder.py"
    # The rest of its package needs libraries that the encoder does not, and it insists on CUDA.
    with mock.patch.dict(sys.modules, stand_ins), mock.patch.object(Tensor, "cuda", lambda x: x):
        encoder = runpy.run_path(str(file), run_name="xmodaler.encoder")["GCNEncoder"]
        module = encoder(in_dim=channels, out_dim=channels, relation_num=labels, dropout=0.0)
    weights = {
        "gcn_loop.bias": layer.label_bias[-1],
        "gcn_loop_gate.bias": layer.label_gate[-1:],
        "bias": layer.label_bias.roll(1, 0),
        "gate_bias": layer.label_gate.roll(1)[:, None],
    }
    directions = layer.transform.weight.chunk(3), layer.gate.weight.chunk(3)
    for name, matrix, gate in zip(("sub", "obj", "loop"), *directions, strict=True):
        weights |= {f"gcn_{name}.weight": matrix, f"gcn_{name}_gate.weight": gate}
    module.load_state_dict(weights)

    def encode(x: Tensor, relations: Tensor) -> Tensor:
        inputs = {config.kfg.ATT_FEATS: x, config.kfg.RELATION: relations}
        return module.to(x.device)(inputs, mode="v")[config.kfg.ATT_FEATS]

    return encode
