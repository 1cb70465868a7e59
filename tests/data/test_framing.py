"""Boxes land on their things, whether the photo was turned, resized or both."""

import json

import numpy as np
import pytest
import scene
from PIL import Image
from toy import DETECTING, flags, write

from graphcap import GraphcapError, SceneGraphDataset, prepare, show
from graphcap.report import picture
from graphcap.vision.photos import load_photo, photo_size

# What undoes each EXIF orientation, and so gives the stored pixels.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
NEAR, FAR = (10, 20, 30, 50), (90, 10, 115, 30)


class Album:
    """Photos of a white thing on black, and a COCO file with its box as a tool would draw it."""

    def __init__(self, folder):
        self.folder, self.images, self.boxes = folder, [], []

    def add(self, orientation, frame, *, size=(120, 80), thing=NEAR, resized=None, recorded=None):
        upright = Image.new("L", size)
        upright.paste(255, thing)
        stored = upright.transpose(STORED[orientation]) if orientation > 1 else upright
        seen, exif = {"upright": upright, "stored": stored}[frame], Image.Exif()
        exif[274], name = orientation, f"photo{len(self.images)}.png"
        stored.resize(resized or stored.size).save(self.folder / name, exif=exif)
        sides = zip(("width", "height"), seen.size if recorded is None else recorded, strict=False)
        self.images.append({"id": len(self.images), "file_name": name, **dict(sides)})
        x0, y0, x1, y1 = seen.getbbox()
        self.boxes.append([x0, y0, x1 - x0, y1 - y0])
        return self

    def file(self):
        boxes = [{"image_id": n, "category_id": 1, "bbox": b} for n, b in enumerate(self.boxes)]
        document = {"images": self.images, "annotations": boxes}
        return write(
            self.folder / "boxes.json", document | {"categories": [{"id": 1, "name": "cup"}]}
        )

    def genome_file(self):
        sizes = [image | {"url": image["file_name"]} for image in self.images]
        write(self.folder / "image_data.json", sizes)
        objects = [[scene.genome_object(1, box, name="cup")] for box in self.boxes]
        return write(
            self.folder / "objects.json", [{"id": n, "objects": o} for n, o in enumerate(objects)]
        )

    def check(self, *settings, graphs=None, out="store"):
        """Prepares it, asserts that each box holds its thing, and gives what was changed."""
        overrides = ["features.kind=none", "splits.val=0", "splits.test=0", *settings]
        summary = prepare(
            self.folder / out, graphs or self.file(), images=self.folder, overrides=overrides
        )
        dataset = SceneGraphDataset(self.folder / out)
        assert len(dataset) == len(self.images)
        for graph, photo in zip(dataset, dataset.store.photos, strict=True):
            assert_on_the_thing(graph, photo)
        return summary["changes"]


def assert_on_the_thing(graph, path):
    photo = load_photo(path).point(lambda value: 255 * (value > 127))
    np.testing.assert_allclose(graph.box[0], np.divide(photo.getbbox(), photo.size * 2), atol=0.03)


@pytest.fixture
def album(tmp_path):
    return Album(tmp_path)


@pytest.mark.parametrize("frame", ["upright", "stored"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("resized", [None, (40, 60)], ids=str)
def test_the_recorded_size_tells_a_quarter_turn(orientation, frame, resized, album):
    assert bool(album.add(orientation, frame, resized=resized).check()) == (frame == "stored")


@pytest.mark.parametrize("frame", ["upright", "stored"])
@pytest.mark.parametrize("write_file", [Album.file, Album.genome_file])
def test_other_turns_follow_the_rest_of_their_file(frame, write_file, album):
    for orientation in (1, 2, 3, 4):
        album.add(orientation, frame)
    album.add(8, frame, size=(80, 80)).add(6, frame, resized=(64, 64)).add(6, frame)
    album.check(graphs=write_file(album))


@pytest.mark.parametrize("frame", ["upright", "stored"])
@pytest.mark.parametrize("photo", [{"orientation": 3}, {"orientation": 6, "recorded": ()}], ids=str)
def test_where_nothing_tells_it_asks(frame, photo, album):
    with pytest.raises(GraphcapError, match=r"photo0\.png has the EXIF orientation .* box_frame="):
        album.add(frame=frame, thing=(45, 20, 70, 50), **photo).check()
    album.check(f"box_frame={frame}")


def test_a_file_from_two_tools_does_not_tell(album):
    album.add(6, "upright").add(6, "stored").check()
    with pytest.raises(GraphcapError, match="box_frame="):
        album.add(3, "stored").check(out="again")


def test_it_does_not_ask_where_it_does_not_matter(album, toy):
    album.add(3, "stored", thing=(30, 20, 90, 60)).check()
    settings = toy.features | {"features.kind": "grid"}
    file = album.add(3, "stored").file()
    assert (
        prepare(album.folder / "grid", file, images=album.folder, overrides=settings)["photos"] == 2
    )


@pytest.mark.parametrize("frame", ["upright", "stored"])
def test_without_a_size_the_boxes_tell(frame, album):
    album.add(6, frame, recorded=()).add(6, frame, thing=FAR, recorded=()).check()


@pytest.mark.parametrize("orientation", [1, 6])
def test_boxes_that_fit_only_the_swapped_size_overrule_it(orientation, album):
    for thing in (NEAR, FAR):
        album.add(orientation, "upright", thing=thing, recorded=(80, 120))
    assert album.check() == {"sizes replaced: width and height were swapped": 2}


@pytest.mark.parametrize("recorded", [None, ()], ids=str)
def test_fractions_on_stored_pixels(recorded, album):
    album.add(6, "stored", recorded=recorded)
    album.boxes = (np.array(album.boxes) / [80, 120, 80, 120]).tolist()
    album.check("box_frame=stored")


def test_a_photo_that_lost_its_orientation_is_refused(album):
    album.add(1, "upright", size=(80, 120)).add(6, "upright")
    Image.fromarray(np.asarray(Image.open(album.folder / "photo1.png"))).save(
        album.folder / "photo1.png"
    )
    with pytest.raises(GraphcapError, match=r"120 x 80, but its photo is 80 x 120.*photo1\.png"):
        album.check()


@pytest.mark.parametrize("resized", [(64, 64), (200, 200), (60, 40), (240, 160)], ids=str)
@pytest.mark.parametrize("write_file", [Album.file, Album.genome_file])
def test_photos_that_were_only_resized_pass_without_a_word(resized, write_file, album):
    album.add(1, "upright", resized=resized).add(1, "upright", size=(80, 120), resized=resized)
    assert album.check(graphs=write_file(album)) == {}


def test_one_wrong_genome_size_among_photos_of_one_size_is_repaired(album):
    album.add(1, "upright").add(1, "upright").add(1, "upright", recorded=(500, 375))
    assert album.check(graphs=album.genome_file()) == {"sizes replaced: taken from the photo": 1}


def test_resized_photos_need_a_recorded_size(album):
    with pytest.raises(GraphcapError, match="records no size"):
        album.add(1, "upright", thing=FAR, resized=(64, 64), recorded=()).check()


def test_a_store_is_turned_once_whenever_it_gets_its_photos(album):
    prepare(album.folder / "bare", album.add(6, "stored").add(3, "stored").file())
    assert album.check(graphs=album.folder / "bare")
    assert album.check("box_frame=stored", graphs=album.folder / "store", out="again") == {}


def test_show_draws_a_file_or_a_store_on_the_upright_photo(album, monkeypatch):
    drawn, draw = [], picture.draw
    monkeypatch.setattr(
        "graphcap.commands.show.draw",
        lambda *given, **options: drawn.append(given[:2]) or draw(*given, **options),
    )
    prepare(album.folder / "bare", file := album.add(6, "stored").file())
    for source in (file, album.folder / "bare"):
        show(source, album.folder / f"{source.stem}.svg", images=album.folder)
        assert_on_the_thing(*drawn.pop())


def test_graphcaps_own_detections_are_upright(album, run, detector, cli):
    file, photo = album.add(3, "upright").folder / "found.json", album.folder / "photo0.png"
    options = "--model", run, "--detector", detector, *flags(DETECTING)
    assert cli("detect", photo, *options, "--output", file)[0] == 0
    summary = prepare(
        album.folder / "store", file, images=album.folder, overrides=["features.kind=none"]
    )
    assert summary["objects"] and not any("turned" in change for change in summary["changes"])


@pytest.mark.parametrize("orientation", [3, 6])
def test_scene_graph_benchmark_draws_on_the_stored_pixels(orientation, album):
    (file,) = scene.benchmark(album.folder)
    album.add(orientation, "stored")
    (album.folder / "photo0.png").replace(album.folder / scene.FILE_NAME)
    graphs = json.loads(file.read_text())
    graphs["0"]["bbox"][0] = scene.xyxy(album.boxes[0], 600 / 80)
    graphs["0"]["bbox"][1] = [0, 0, 9, 9]
    assert album.check(graphs=write(file, graphs)) == {}


def test_an_orientation_after_a_pngs_pixels_counts(album):
    path = album.add(6, "stored").folder / "photo0.png"
    data = path.read_bytes()
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    path.write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    assert photo_size(path) == (load_photo(path).size, 6)
