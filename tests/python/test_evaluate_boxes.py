"""Evaluating detectors. Each is a model that passes on the outputs that a test made up."""

import json

import numpy as np
import pytest

import edgewise as ew
from models import Graph

UNUSED = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
COCO_IDS = [i for i in range(1, 91) if i not in UNUSED]

#: In an image of 200x100, which a letterbox of 100x100 halves and moves down by 25.
OBJECTS = np.float32([[20, 10, 80, 50], [120, 40, 190, 90], [90, 60, 110, 100]])
CLASSES = np.array([0, 40, 79])
CORNERS = OBJECTS / 2 + np.float32([0, 25, 0, 25])
SCORES = np.float32([0.9, 0.8, 0.7])


def coco(path, images, ids=COCO_IDS, size=(200, 100)):
    """`images` has a list of (corners, category, is a crowd) for each."""
    annotations = [
        {"image_id": i, "category_id": int(category), "iscrowd": int(crowd), "bbox": bbox}
        for i, objects in enumerate(images)
        for (x, y, right, bottom), category, crowd in objects
        for bbox in [[float(x), float(y), float(right - x), float(bottom - y)]]
    ]
    entries = [
        {"id": i, "file_name": f"{i}.jpg", "width": size[0], "height": size[1]}
        for i in range(len(images))
    ]
    categories = [{"id": i} for i in ids]
    path.write_text(
        json.dumps({"images": entries, "annotations": annotations, "categories": categories})
    )
    return path


def three_objects(folder, ids=COCO_IDS):
    objects = [(box, ids[k], False) for box, k in zip(OBJECTS, CLASSES, strict=True)]
    return coco(folder / "truth.json", [objects], ids)


def relay(path, outputs, shift=0):
    inputs = {f"{name}_in": (array.dtype, array.shape) for name, array in outputs.items()}
    g = Graph(image=(1, 3, 100, 100), **inputs)
    moved = [g("Add", f"{n}_in", np.asarray(shift, x.dtype), name=n) for n, x in outputs.items()]
    return g.save(path, *moved)


def evaluate(folder, samples, truth, shift=0, **options):
    a, b = relay(folder / "a.onnx", samples[0]), relay(folder / "b.onnx", samples[0], shift)
    image = {"image": np.zeros((1, 3, 100, 100), np.float32)}
    feeds = (image | {f"{name}_in": x for name, x in each.items()} for each in samples)
    names = [f"{i}.jpg" for i in range(len(samples))]
    return ew.evaluate(a, b, feeds, truth, names=names, **{"letterbox": "center"} | options)


def batch(*columns):
    return np.column_stack(columns).astype(np.float32)[None]


def final_rows(classes=CLASSES, corners=CORNERS):
    return {"y": batch(corners, SCORES, classes)}


def candidates(classes=CLASSES, width=80):
    """Corners, centres and class scores: the objects, a weaker twin of each, and nothing much."""
    corners = np.concatenate([CORNERS, CORNERS + 0.5, np.tile([70, 70, 80, 80], (114, 1))])
    scores = np.zeros((120, width))
    scores[range(6), np.tile(classes, 2)] = [*SCORES, *(SCORES - 0.01)]
    centres = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    return corners, centres, scores


def detector_outputs():
    corners, centres, scores = candidates()
    yield "yolov5", {"y": batch(centres, scores.max(1), np.eye(80)[scores.argmax(1)])}
    wide = candidates(width=81)[2]  # One class more than the truth has.
    yield "yolov8", {"y": batch(centres, wide).transpose(0, 2, 1)}
    yield "yolov8", {"y": batch(centres, scores).transpose(0, 2, 1)}
    yield "yolov8", {"y": batch(centres / 100, scores)}
    yield "rows", final_rows()
    yield "scores", {"s": batch(1 - scores.sum(1), scores), "b": batch(corners / 100)}
    yield "scores", {"b": batch(corners), "s": batch(scores).transpose(0, 2, 1)}
    _, _, wide = candidates(np.take(COCO_IDS, CLASSES), 91)
    logits = np.where(wide > 0.695, 10 * wide, -10)
    yield "scores", {"logits": batch(logits, np.full(120, 3)), "b": batch(centres / 100)}
    yield "scores", {"logits": batch(logits), "b": batch(centres / 100)}
    yield "lists", {"b": CORNERS, "labels": CLASSES, "s": SCORES}
    yield "lists", {"dets": batch(CORNERS, SCORES), "labels": CLASSES[None]}
    padded = np.vstack([CORNERS, [0, 30, 9, 40]])[:, [1, 0, 3, 2]] / 100
    lists = {"c": np.float32([[*CLASSES, 0]]), "s": np.float32([[*SCORES, 1]])}
    yield "tensorflow", {"b": batch(padded), **lists, "n": np.float32([3])}


@pytest.mark.parametrize(("form", "outputs"), list(detector_outputs()))
def test_forms_are_recognised_and_boxes_go_back_through_the_letterbox(tmp_path, form, outputs):
    report = evaluate(tmp_path, [outputs], three_objects(tmp_path))
    assert report["detector"] == {"reference": form, "other": form}
    assert report["detection"]["other"]["map"] == pytest.approx(1)
    assert report["box_agreement"] == 1
    assert report["top1_agreement"] is None


def test_a_grid(tmp_path):
    grid = np.zeros((1, 85, 10, 10), np.float32)
    for box, label in zip(CORNERS / 100, CLASSES, strict=True):
        centre, size = 5 * (box[:2] + box[2:]), box[2:] - box[:2]
        x, y = np.int64(centre)
        grid[0, :5, y, x] = [0.9, *np.arctanh(centre - (x, y)), *np.log(size / (1 - size))]
        grid[0, 5 + label, y, x] = 1
    truth = three_objects(tmp_path)
    with pytest.raises(ew.InputError, match="name their form with --detector"):
        evaluate(tmp_path, [{"y": grid}], truth)
    report = evaluate(tmp_path, [{"y": grid}], truth, detector="fastestdet")
    assert report["detection"]["reference"]["map"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("settings", "corners"),
    [
        ({"letterbox": "top-left"}, OBJECTS / 2),
        ({"letterbox": None}, OBJECTS * [0.5, 1, 0.5, 1]),
        ({"letterbox": None, "resize": 100}, OBJECTS - [50, 0, 50, 0]),
    ],
)
def test_boxes_go_back_through_any_preprocessing(tmp_path, settings, corners):
    arguments = tmp_path, [final_rows(corners=corners)], three_objects(tmp_path)
    assert evaluate(*arguments, **settings)["detection"]["reference"]["map"] == pytest.approx(1)
    assert evaluate(*arguments)["detection"]["reference"]["map"] < 0.7


@pytest.mark.parametrize("ids", [COCO_IDS, range(80), range(1, 81)], ids=["91", "from0", "from1"])
@pytest.mark.parametrize("own", [COCO_IDS, np.subtract(COCO_IDS, 1), range(80), range(1, 81)])
def test_any_numbering_of_the_categories(tmp_path, ids, own):
    report = evaluate(tmp_path, [final_rows(np.take(own, CLASSES))], three_objects(tmp_path, ids))
    assert report["detection"]["other"]["map"] == pytest.approx(1)
    assert bool(report["notices"]) == (list(ids) != list(own))


def test_a_numbering_that_is_given_is_kept(tmp_path):
    arguments = tmp_path, [final_rows()], three_objects(tmp_path)
    report = evaluate(*arguments, categories="ids", label_offset=0)
    assert report["detection"]["reference"]["map"] == 0
    assert "finds almost nothing" in report["notices"][0]


def random_scenes():
    """The truth and final rows, with misses, doubles, equal scores and crowds."""
    random = np.random.RandomState(0)
    images, samples = [], []
    for _ in range(40):
        start = random.randint(0, 60, (6, 2))
        boxes = np.hstack([start, start + random.randint(10, 40, (6, 2))])
        classes, picked = random.randint(1, 4, 6), random.randint(0, 6, 12)
        images.append(list(zip(boxes, classes, random.rand(6) < 0.15, strict=True)))
        found = np.clip(boxes[picked] + random.randint(-3, 4, (12, 4)), 0, 100)
        labels = np.where(random.rand(12) < 0.8, classes[picked], 2)
        samples.append({"y": batch(found, random.randint(1, 50, 12) / 50, labels)})
    return images, samples


def test_map_is_that_of_pycocotools(tmp_path):
    images, samples = random_scenes()
    truth = coco(tmp_path / "truth.json", images, range(1, 5), (100, 100))
    scores = evaluate(tmp_path, samples, truth)["detection"]["reference"]
    expected = [0.275638279, 0.577785336, 0.199975584]  # COCOeval's stats[:3] for these scenes.
    assert [scores[key] for key in ("map", "map50", "map75")] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("shift", "kept"), [(0.1, 1), (0.4, 2 / 3), (np.nan, 0)])
def test_boxes_agree_without_a_truth(tmp_path, shift, kept):
    corners = np.float32([[10, 10, 60, 60], [50, 50, 90, 90], [20, 70, 23, 73]])
    report = evaluate(tmp_path, [final_rows(corners=corners)], None, shift, detector="auto")
    assert report["box_agreement"] == pytest.approx(kept)
    assert report["detection"] is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"annotations"', '"notes"', 'no list "annotations"'),
        ('"width": 200', '"w": 200', 'item 1 of "images": it has no "width"'),
        ('"category_id": 1,', '"category_id": 12,', "no category has the id 12"),
        ('"category_id": 1,', '"category_id": "cat",', "no whole number"),
        ('"image_id": 0', '"image_id": 7', "no image has"),
        ("20.0, ", "", "not .x, y, width, height."),
        ("0.jpg", "1.jpg", "no entry for '0.jpg'"),
        ("]}", "", "not valid JSON"),
    ],
)
def test_a_wrong_coco_file_is_refused(tmp_path, old, new, cause):
    truth = three_objects(tmp_path)
    truth.write_text(truth.read_text().replace(old, new))
    with pytest.raises(ew.InputError, match=cause):
        evaluate(tmp_path, [final_rows()], truth)
