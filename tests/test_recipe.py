"""A recipe is a value, and points only at the runs that its manifest says are carried."""

import pytest
from pydantic import ValidationError

from graphcap.runs.recipe import Recipe


def test_a_recipe_and_its_parts_are_frozen():
    recipe = Recipe()
    for part, key in (
        (recipe, "detected"),
        (recipe.detector, "model"),
        (recipe.features, "kind"),
        (recipe.relations, "model"),
    ):
        with pytest.raises(ValidationError, match="frozen"):
            setattr(part, key, getattr(part, key))
    assert recipe.with_relations("mine").relations.model == "mine"
    assert {recipe.with_relations("mine").without_relations()} == {Recipe()}


def test_folders_that_the_manifest_does_not_name_are_not_its_runs(tmp_path):
    for step in ("detector", "relations"):
        (tmp_path / step).mkdir()
    assert Recipe.recorded(None, tmp_path) == Recipe()
    record = {"detector": {"model": "detector"}, "relations": {"model": "relations"}}
    models = Recipe.recorded(record, tmp_path).models
    assert models == {step: str(tmp_path / step) for step in record} | {"concepts": None}


def test_a_lost_relation_run_is_not_sought_in_the_working_folder(tmp_path):
    recipe = Recipe.recorded({"relations": {"model": "relations"}}, tmp_path)
    assert recipe.relations.model == str(tmp_path / "relations")
