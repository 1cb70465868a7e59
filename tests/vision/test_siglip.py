import pytest
import torch
import torch.nn.functional as F
import transformers
from PIL import Image

from graphcap import GraphcapError, SceneGraph
from graphcap.vision.siglip import PhotoEncoder, text_vectors

CPU = torch.device("cpu")


def test_a_photo_and_a_box_around_all_of_it_have_the_librarys_vector(siglip, toy):
    photo = Image.open(toy.photo()).resize((32, 32))
    boxes = [[0, 0, 1, 1], [0, 0, 0, 0], [0, 0, 0.3, 0.3]]
    graphs = [SceneGraph(), SceneGraph.from_names(["a", "b", "c"], boxes=boxes)]
    photos, regions = PhotoEncoder(siglip, "fp32", CPU)([photo] * 2, SceneGraph.collate(graphs))
    inputs = transformers.AutoImageProcessor.from_pretrained(siglip)(photo, return_tensors="pt")
    model = transformers.SiglipVisionModel.from_pretrained(siglip)
    expected = F.normalize(model(**inputs).pooler_output).detach()
    torch.testing.assert_close(torch.cat([photos, regions[:2]]), expected.expand(4, -1))
    assert not regions[2].allclose(expected[0], atol=1e-3)


def test_a_box_pools_only_its_own_patches(siglip):
    encoder, patches = PhotoEncoder(siglip, "fp32", CPU), torch.randn(1, 16, 32)
    graph = SceneGraph.collate([SceneGraph.from_names(["a"], boxes=[[0.5, 0, 1, 0.25]])])
    expected = F.normalize(encoder.model.head(patches[:, 2:4]))
    torch.testing.assert_close(encoder.pooled(patches, graph)[1], expected)


def test_texts_have_unit_vectors_whatever_their_neighbours(siglip):
    both = text_vectors(siglip, ["a dog", "an elephant"], "fp32")
    torch.testing.assert_close(both[:1], text_vectors(siglip, ["a dog"], "fp32"))
    torch.testing.assert_close(both.norm(dim=1), torch.ones(2))


def test_another_kind_of_model_is_refused(detector):
    with pytest.raises(GraphcapError, match="is no SigLIP"):
        text_vectors(str(detector), ["a dog"])
