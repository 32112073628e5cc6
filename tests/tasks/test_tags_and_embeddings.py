"""Tags stay the same, and an embedding finds its own original."""

import numpy as np
import pytest
from PIL import Image
from scenes import row_of, scenes

import tfinv
from tfinv import InputError

pytestmark = pytest.mark.usefixtures("blank_figures")

NAMES = ["red above", "green above", "red at the left"]


def tagger(images):
    corners = images[:, :24, :, 0], images[:, :24, :, 1], images[:, :, :10, 0]
    return np.stack([0.1 + 0.8 * (each.sum(axis=(1, 2)) > 20) for each in corners], axis=1)


def rows_of_pixels(images):
    """It is invariant to mirroring, but for a little of the left edge."""
    return np.hstack([images.mean(axis=2).reshape(len(images), -1), images[:, :, 8, 0] / 3])


def test_the_tag_that_wavers_is_named(tmp_path):
    images = scenes()
    results = tfinv.evaluate(
        tagger, images, flip=True, task="tags", class_names=NAMES, verbose=False
    )
    had = tagger(images)[:, 2] > 0.5
    assert row_of(results, "changed", "flip").value == pytest.approx(had.mean())
    by_tag = {name: row_of(results, "changed", "flip", class_name=name) for name in NAMES}
    assert [row.value for row in by_tag.values()] == [0, 0, 1]
    assert by_tag["red at the left"].n == had.sum()
    assert results.about["verdict"] == {"tagger": "fragile"}
    listed = results.images
    assert listed["prediction"].str.contains("left").tolist() == had.tolist()
    assert not listed["prediction_after"].str.contains("left").any()
    assert "changes its tags on" in results.save(tmp_path).read_text("utf-8")


def test_the_logits_of_tags_are_the_same_once_they_are_called_so():
    def logits(images):
        return 10 * tagger(images) - 5

    rows = [
        [
            row.value
            for row in tfinv.evaluate(
                model, scenes(), flip=True, task="tags", verbose=False
            ).figures
        ]
        for model in (tagger, logits)
    ]
    assert rows[0] == rows[1]


def test_an_embedding_is_sought_among_all_the_originals():
    images = scenes(150)
    results = tfinv.evaluate(rows_of_pixels, images, flip=True, task="embeddings", verbose=False)
    before, after = (rows_of_pixels(x).astype(float) for x in (images, images[:, :, ::-1]))
    before, after = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (before, after))
    cosines = after @ before.T
    nearest, is_own = cosines.argmax(axis=1), np.eye(150, dtype=bool)
    expected = {
        "changed": (nearest != np.arange(150)).mean(),
        "similarity": cosines[is_own].mean(),
        "unrelated_similarity": cosines[~is_own].mean(),
    }
    assert 0.05 < expected["changed"] < 0.95
    assert {name: row_of(results, name, "flip").value for name in expected} == pytest.approx(
        expected
    )
    found = [str(other) if other != own else "" for own, other in enumerate(nearest)]
    assert results.images["prediction_after"].tolist() == found


def test_a_copy_of_the_original_is_no_miss():
    def normalised(images):
        vectors = images.mean(axis=2).reshape(len(images), -1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    images = np.concatenate([scenes(), scenes(5)])
    results = tfinv.evaluate(normalised, images, flip=True, verbose=False)
    assert (row_of(results, "changed", "flip").value, results.figures[0].output) == (0, "embedding")


def test_an_embedding_that_does_not_show_it_asks_for_its_task():
    with pytest.warns(tfinv.TfinvWarning, match="task='embeddings'"):
        results = tfinv.audit(lambda x: 9 * rows_of_pixels(x) - 1, scenes(), verbose=False)
    assert list(results.about["verdict"].values()) == ["none"]
    with pytest.raises(InputError, match="an embedding is one vector"):
        tfinv.audit(lambda x: x[..., 0], scenes(), task="embeddings", verbose=False)


def test_a_constant_embedding_is_not_stable():
    with pytest.warns(tfinv.TfinvWarning, match="nearly the same embedding"):
        results = tfinv.audit({"m": lambda x: np.ones((len(x), 16)) / 4}, scenes(), verbose=False)
    assert results.about["verdict"] == {"m": "none"}


def test_two_tasks_are_not_evaluated_side_by_side():
    with pytest.raises(InputError, match=r"gives tags and .* gives masks"):
        tfinv.evaluate(
            [tfinv.load(tagger, task="tags"), lambda x: x[..., 0]],
            scenes(),
            flip=True,
            verbose=False,
        )


@pytest.mark.parametrize("edge", ["zeros", "reflect"])
def test_an_embedding_of_photos_gets_the_border_that_it_minds_less(edge):
    def embed(images):
        rim, second, middle = images[:, 0], images[:, 2], images[:, 16:32, 16:32]
        is_mirrored = rim.min(axis=(1, 2)) > 0
        is_made_up = np.abs(np.diff(second, axis=1)).mean(axis=(1, 2)) < 0.22  # so, interpolated
        minds = is_made_up & (is_mirrored == (edge == "zeros"))
        return np.column_stack([middle.mean(axis=(1, 2)), minds])

    photos = np.random.default_rng(0).uniform(0.1, 1, (40, 48, 48, 3)).astype(np.float32)
    results = tfinv.evaluate(embed, photos, translate=2, task="embeddings", verbose=False)
    assert row_of(results, "changed", "translate").edge == edge
    assert not [note for note in results.about.get("notes", ()) if "black frame" in note]


def test_tags_in_another_order_are_not_blamed_on_the_input_range(tmp_path):
    images = scenes(120)
    images = (images * 255).astype(np.uint8)
    rows = ["file,tags"]
    for number, (image, found) in enumerate(zip(images, tagger(images / 255) > 0.5, strict=True)):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{';'.join(np.array(['top', 'green', 'left'])[found])}")
    (tmp_path / "tags.csv").write_text("\n".join(rows))
    options = {"data": tmp_path / "tags.csv", "flip": True, "task": "tags", "verbose": False}
    options["image_size"] = (48, 48)
    with pytest.warns(tfinv.TfinvWarning, match="probably not in the order.* top, green and left"):
        assert tfinv.evaluate(tagger, **options).about["verdict"] == {"tagger": "none"}

    def in_sorted_order(images):
        return tagger(images)[:, [1, 2, 0]]

    results = tfinv.evaluate(in_sorted_order, **options)
    assert row_of(results, "accuracy", "none").value == 1
    assert row_of(results, "changed", "flip", class_name="left").value == 1
