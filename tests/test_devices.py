"""Without a GPU, finds tensors on the wrong device. With one, compares it with the CPU."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves
from toy import TINY, TINY_DETECTOR, TINY_RELATIONS

from graphcap import Pipeline, evaluate, train
from graphcap.data.store import Store
from graphcap.encoders.pretend_device import PretendDevice
from graphcap.presets import load_preset
from graphcap.training.train import TASKS
from graphcap.vision.photos import load_photo

MODELS = {
    "default": TINY | {"loss.scheduled_sampling": 0.5, "search.no_repeat": 2},
    "g-lstm-enc-att": TINY | {"control": "rewired", "loss.label_smoothing": 0.1},
    "gcn-lstm-early-after": TINY | {"loss.name": "self-critical", "loss.baseline": "greedy"},
    "up-down": TINY | {"decoder.name": "transformer", "encoder.name": "graph-transformer"},
    "motifnet": TINY_RELATIONS,
    "motifnet-layout": TINY_RELATIONS | {"model.multi_label": True},
    "pair-classifier": TINY_RELATIONS,
}
DETECTING = {"detector.size": 64, "detector.precision": "fp32", "pruning.min_score": 0.01}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class StrictDevice(PretendDevice):
    """Also counts what is read from a store as being on the CPU, and refuses to leave for numpy."""

    def __enter__(self):
        self.from_numpy = torch.from_numpy

        def from_host(array):
            self.on_host[tensor := self.from_numpy(array)] = True
            return tensor

        torch.from_numpy = from_host
        return super().__enter__()

    def __exit__(self, *error):
        torch.from_numpy = self.from_numpy
        return super().__exit__(*error)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "")
        assert name not in ("numpy", "__array__") or args[0] in self.on_host
        if name == "__getitem__" and args[0] in self.on_host:
            indices = [x for x in tree_leaves(args[1:]) if isinstance(x, torch.Tensor)]
            assert all(index in self.on_host for index in indices)
        return super().__torch_function__(func, types, args, kwargs)


@pytest.mark.parametrize("preset", MODELS)
def test_training_and_validation_keep_to_one_device(preset, photo_store):
    values, store = load_preset(preset), Store(photo_store)
    run_type, objective_type = TASKS[values.get("task", "captioning")]
    run = objective_type.new_run(run_type.config_type.resolve(values, MODELS[preset]), store)
    with StrictDevice():
        objective = objective_type(run, store)
        objective(np.arange(4), 1.0)[0].backward()
        assert objective.eval().validate()


def test_the_chain_from_a_photo_keeps_to_one_device(toy, photo_store, detector, tmp_path):
    train(photo_store, tmp_path / "relations", "motifnet", overrides=TINY_RELATIONS, device="cpu")
    train(
        photo_store,
        tmp_path / "run",
        overrides=TINY | {"pruning.merge_duplicates": True},
        device="cpu",
    )
    pipeline = Pipeline(
        tmp_path / "run", detector, tmp_path / "relations", overrides=DETECTING, device="cpu"
    )
    expected = pipeline(toy.photo())
    with StrictDevice():
        found = pipeline(load_photo(toy.photo()))
    assert (found.caption, found.graph.relations()) == (
        expected.caption,
        expected.graph.relations(),
    )


@needs_cuda
@pytest.mark.parametrize("preset", [*MODELS, "faster-rcnn"])
def test_cuda_trains_and_scores_as_the_cpu_does(preset, photo_store, tmp_path):
    settings = {k: v for k, v in MODELS.get(preset, TINY_DETECTOR).items() if k != "loss.name"}
    train(photo_store, tmp_path / "run", preset, overrides=settings, device="cuda")
    results = [
        evaluate(tmp_path / "run", photo_store, metrics="bleu", modes=["predcls"], device=device)
        for device in ("cpu", "cuda")
    ]
    on_cpu, on_cuda = ({k: v for k, v in r.items() if isinstance(v, float)} for r in results)
    assert on_cuda == pytest.approx(on_cpu, abs=0.5)


@needs_cuda
def test_cuda_captions_photos_as_the_cpu_does(toy, run, detector):
    def captions(device):
        pipeline = Pipeline(run, detector, overrides=DETECTING, device=device)
        return [result.caption for result in pipeline.caption([toy.photo(1), toy.photo(2)])]

    assert captions("cuda") == captions("cpu")
