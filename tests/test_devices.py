"""Without a GPU: no tensor strays, and no loop stalls or runs over images. See also test_cuda."""

import numpy as np
import pytest
import torch
from device_doubles import Costs, OneDevice, StrictDevice
from toy import DETECTING, MODELS, TINY, TINY_RELATIONS

from graphcap import Pipeline, train
from graphcap.captioning.ensemble import Ensemble
from graphcap.data.store import Store
from graphcap.decoders.search import Finish
from graphcap.presets import load_preset
from graphcap.runs.tasks import find_task
from graphcap.runtime.prefetch import to_device
from graphcap.vision.photos import load_photo

CAPTIONERS = [name for name in MODELS if "task" not in load_preset(name)]


def new_objective(preset, store, **changes):
    values, store = load_preset(preset), Store(store)
    config_type, _, objective_type = find_task(values.get("task", "captioning"))
    config = config_type.resolve(values, MODELS[preset] | changes)
    torch.manual_seed(0)
    return objective_type(objective_type.new_run(config, store), store)


def batch_of(objective):
    return to_device(objective.load(np.arange(4)), objective.run.device)


@pytest.mark.parametrize("preset", MODELS)
def test_models_make_no_tensor_on_the_default_device(preset, photo_store, either_pace):
    objective = new_objective(preset, photo_store)
    run, batch = objective.run, batch_of(objective)
    with torch.device("meta"), OneDevice():
        loss, _ = objective(batch, 1.0)
        loss.backward()
        objective.eval()
        if preset in CAPTIONERS:
            result = Ensemble.of(run).beam_search([run.accept(batch)]).tokens
        else:
            result = run.relate(*batch[:2], refine=True).edge_index
    assert loss.isfinite() and result.is_cpu


@pytest.mark.parametrize("preset", MODELS)
def test_what_is_loaded_reaches_the_device(preset, photo_store):
    objective = new_objective(preset, photo_store)
    with StrictDevice():
        objective = type(objective)(objective.run, objective.store)
        objective(batch_of(objective), 1.0)[0].backward()
        assert objective.eval().validate()


@pytest.fixture(scope="module")
def chain(photo_store, detector, tmp_path_factory):
    """Detection, region features, MotifNet on pixels, pruning and a captioner."""
    folder = tmp_path_factory.mktemp("chain")
    train(photo_store, folder / "relations", "motifnet", overrides=TINY_RELATIONS)
    train(photo_store, folder / "run", overrides=TINY | {"pruning.merge_duplicates": True})
    settings = DETECTING | {"relations.threshold": 0.0}
    return Pipeline(folder / "run", detector, folder / "relations", overrides=settings)


def test_the_chain_from_a_photo_keeps_to_one_device(toy, chain, either_pace):
    expected = chain(toy.photo())
    with StrictDevice():
        found = chain(load_photo(toy.photo()))
    assert found.caption == expected.caption
    assert found.graph.relations() == expected.graph.relations()


@pytest.fixture
def every_step(as_on_a_gpu, monkeypatch):
    """Loops run to their limit. `Finish` itself reads the host's memory, not the device's."""
    monkeypatch.setattr(Finish, "reached", lambda self, ended: False)


@pytest.mark.parametrize("preset", CAPTIONERS)
def test_no_step_of_a_time_loop_stalls_a_gpu(preset, photo_store, every_step):
    def stalls(words):
        limits = {"text.max_words": words, "search.max_words": words}
        objective = new_objective(preset, photo_store, **limits)
        batch = batch_of(objective)
        with Costs() as costs:
            objective(batch, 1.0)[0].backward()
            Ensemble.of(objective.eval().run).caption([batch])
        return costs.stalls

    assert stalls(3) == stalls(12)


def test_the_chain_makes_as_many_calls_for_many_photos_as_for_two(toy, chain, every_step):
    def calls(count):
        photos = [load_photo(toy.photo(1 + image % 2)) for image in range(count)]
        with Costs() as costs:
            assert all(chain.model.caption(chain.photo_graphs(photos)))
        return costs.calls

    calls(2)  # Loads the models.
    assert calls(2) == calls(12)
