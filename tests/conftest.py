import logging

import pytest
from hypothesis import HealthCheck, settings
from tiny_towers import write_siglip
from toy import TINY, Toy, write_detector

import graphcap
from graphcap.concepts.config import ConceptModelConfig
from graphcap.encoders.text_model import MINILM
from graphcap.runtime import cache, devices
from graphcap.vision.config import DetectorConfig
from graphcap.vision.hub import is_local
from graphcap_cli.app import main

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return Toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def store(toy):
    """Graphs and captions, without photos."""
    graphcap.prepare(toy.folder / "store", toy.graphs, toy.captions)
    return toy.folder / "store"


@pytest.fixture(scope="session")
def photo_store(toy):
    """The same with region features and maps, from a small backbone with random weights.

    Like the runs below it is made on the CPU, since a GPU's results are compared with it.
    """
    out = toy.folder / "photo-store"
    settings = toy.features | {"features.union": True}
    inputs = {"graphs": toy.graphs, "captions": toy.captions, "images": toy.photos}
    graphcap.prepare(out, **inputs, overrides=settings, device="cpu")
    return out


@pytest.fixture(scope="session")
def run(toy, store):
    """A small captioner that has learnt the toy task."""
    settings = TINY | {"train.epochs": 30, "train.max_steps": 1000, "train.validate_every": 60}
    graphcap.train(store, toy.folder / "run", overrides=settings, device="cpu")
    return toy.folder / "run"


@pytest.fixture(scope="session")
def beginner(toy, store):
    """A captioner with all still to learn."""
    settings = TINY | {"train.max_steps": 3}
    graphcap.train(store, toy.folder / "beginner", overrides=settings, device="cpu")
    return toy.folder / "beginner"


@pytest.fixture(scope="session")
def detector(toy):
    """A Hugging Face DETR with random weights and the toy labels."""
    return write_detector(toy.folder / "detr")


@pytest.fixture(scope="session")
def siglip(toy):
    """A SigLIP with random weights."""
    return write_siglip(toy.folder / "siglip")


def skip_without(*models):
    try:
        for model in models:
            is_local(model, "model.safetensors")
    except OSError:
        pytest.skip(f"{model} cannot be downloaded")


@pytest.fixture(scope="session")
def detr():
    """For a test of the real detector, and of the encoder that the bundled model has with it."""
    skip_without(DetectorConfig().model, ConceptModelConfig().encoder)


@pytest.fixture(scope="session")
def minilm():
    """For a test of the bundled parser."""
    skip_without(MINILM)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setattr(cache, "user_cache_path", lambda name: folder)
        yield


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """The CPU takes the paths that a GPU takes: fixed shapes, whole batches, a loading thread."""
    monkeypatch.setattr(devices, "_SYNCHRONOUS", ())


@pytest.fixture(params=["cpu-paths", "gpu-paths"])
def either_pace(request):
    if request.param == "gpu-paths":
        request.getfixturevalue("as_on_a_gpu")


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives (status, stdout, stderr)."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    yield call
    log = logging.getLogger("graphcap")
    log.handlers, log.propagate = [], True
