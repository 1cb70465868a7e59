import json

from toy import REWARDED, TINY, flags, in_two_processes
from trained import assert_same_weights, logged

from graphcap import evaluate, train


def test_two_processes_reach_the_weights_and_scores_of_one(store, tmp_path):
    """Batches of 47 leave one process a share of unequal length, and then none at all."""
    settings = TINY | {"train.batch_size": 47, "train.val_images": 7, "train.optimizer": "sgd"}
    settings |= {"nodes.dropout": 0, "decoder.dropout": 0, "decoder.batch_norm": False}
    settings |= {"train.learning_rate": 0.5}
    names = ["lstm", "lstm-attention", "top-down", "transformer"]
    train(store, tmp_path / "relations", "frequency")
    script = tmp_path / "both.py"
    script.write_text(
        "import graphcap\n"
        f"for name in {names}:\n"
        f"    settings = {settings} | {{'decoder.name': name}}\n"
        f"    graphcap.train({str(store)!r}, {str(tmp_path)!r} + '/two-' + name, "
        "overrides=settings, device='cpu')\n"
        # The last again: stopped as it replaces itself, and resumed.
        "from unittest.mock import patch\n"
        "from contextlib import suppress\n"
        f"run = {str(store)!r}, {str(tmp_path)!r} + '/two-' + name\n"
        "stop = patch('graphcap.runs.loop.Trainer._validate', side_effect=KeyboardInterrupt)\n"
        "with stop, suppress(KeyboardInterrupt):\n"
        "    graphcap.train(*run, overrides=settings, overwrite=True, device='cpu')\n"
        "graphcap.train(*run, overrides=settings, resume=True, device='cpu')\n"
        "for name in ('two-lstm', 'relations'):\n"
        f"    run = {str(tmp_path)!r} + '/' + name\n"
        f"    result = graphcap.evaluate(run, {str(store)!r}, metrics='cider', device='cpu')\n"
        "    open(run + '.scores', 'w').write(repr(result))\n"
        "import torch.distributed\n"
        "assert not torch.distributed.is_initialized()\n"
    )
    in_two_processes(script)
    assert not list(tmp_path.glob("*.unfinished"))
    for name in names:
        one, two = tmp_path / f"one-{name}", tmp_path / f"two-{name}"
        train(store, one, overrides=settings | {"decoder.name": name}, device="cpu")
        assert_same_weights(one, two, tolerance=1e-5)
        assert logged(one, "bleu_1") == logged(two, "bleu_1")
    for name in ("two-lstm", "relations"):
        alone = evaluate(tmp_path / name, store, metrics="cider", device="cpu")
        assert (tmp_path / f"{name}.scores").read_text() == repr(alone)


def test_accelerate_launches_self_critical_training_and_evaluation(store, beginner, tmp_path):
    tuned, command = tmp_path / "tuned", ["-m", "graphcap_cli"]
    options = "--preset", "self-critical", "--init", beginner, *flags(REWARDED)
    in_two_processes(*command, "train", store, "--out", tuned, *options, launcher="accelerate")
    options = "--split", "train", "--metrics", "cider", "--json"
    printed = in_two_processes(*command, "evaluate", tuned, store, *options, launcher="accelerate")

    before, after = (evaluate(run, store, "train", metrics="cider") for run in (beginner, tuned))
    assert json.loads(printed) == after and after["images"] == 48
    assert after["cider_d"] > before["cider_d"] + 50
