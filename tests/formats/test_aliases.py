from hypothesis import given
from hypothesis import strategies as st

from graphcap.formats.lists import read_aliases


def aliases_of(lines, folder):
    (folder / "aliases.txt").write_text("\n".join(lines))
    return read_aliases(folder / "aliases.txt")


@given(st.permutations(["couch,sofa", "sofa,settee", "settee,divan"]))
def test_a_chain_leads_to_its_end_in_any_order(tmp_path, lines):
    assert aliases_of(lines, tmp_path) == dict.fromkeys(["sofa", "settee", "divan"], "couch")


def test_of_a_circle_the_first_name_stays(tmp_path):
    assert aliases_of(["a,b", "b,c", "c,a"], tmp_path) == {"b": "a", "c": "a"}


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=3).map(",".join)))
def test_no_name_becomes_one_that_is_itself_renamed(tmp_path, lines):
    aliases = aliases_of(["x,y", *lines], tmp_path)
    assert not set(aliases) & set(aliases.values())
