"""What every method promises, as `engine/method.py` declares it."""

from types import SimpleNamespace

import numpy as np
import pytest

from poemflow import Explainer
from poemflow.artefacts.references import ReferenceImages

# Each method's fixtures: a bundle, and images that it has not seen.
CASES = {"autoencoder": ("bundle_path", "digits"), "features": ("photo_bundle", "photos")}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    folder, images = map(request.getfixturevalue, CASES[request.param])
    explainer = Explainer.load(folder)
    assert explainer.bundle.manifest.method.name == request.param
    method = explainer.method
    batch = method.encoder.encode(images[:30])
    entries = list(
        map(method.entries.build, batch.pixels, batch.codes, batch.labels.tolist(), strict=True)
    )
    return SimpleNamespace(explainer=explainer, method=method, batch=batch, entries=entries)


def label_of(case, pixels):
    return case.explainer.model.classifier.labels(pixels[None])[0]


def test_one_call_an_image_gives_the_models_own_scores(case):
    before = case.explainer.calls
    batch = case.method.encoder.encode(case.batch.pixels)
    assert case.explainer.calls - before == len(batch.pixels)
    expected = case.explainer.model.classifier.scores(batch.pixels)
    np.testing.assert_allclose(batch.scores, expected, atol=1e-5)


def test_a_code_is_as_published_and_does_not_depend_on_its_batch(case):
    codes = case.batch.codes
    assert codes.shape == (30, case.method.dims)
    np.testing.assert_array_equal(codes, codes.round(3))
    alone = case.method.encoder.encode(case.batch.pixels[7:8]).codes
    np.testing.assert_allclose(alone[0], codes[7], atol=0.002)


def test_it_measures_the_signals_of_its_drift_reference(case):
    _, measures = case.method.encoder.measure(case.batch)
    reference = case.explainer.bundle.reference_signals()
    shapes = [(name, (30, *each.shape[1:])) for name, each in reference.measures.items()]
    assert [(name, each.shape) for name, each in measures.items()] == shapes
    assert list(reference.errors())
    assert reference.positions()


def test_an_entry_holds_for_its_image_and_is_the_same_each_time(case):
    batch = case.batch
    for entry, code, label in zip(case.entries, batch.codes, batch.labels, strict=True):
        assert (entry.label, entry.rule.contain(code), entry.box.contain(code)) == (label, 1, 1)
    again = case.method.entries.build(batch.pixels[0], batch.codes[0], int(batch.labels[0]))
    assert again.id == case.entries[0].id


def test_exemplars_are_distinct_and_get_the_images_label(case):
    found = case.method.exemplars.find(case.batch, case.entries, [3] * 29 + [0])
    stored = ReferenceImages.load(case.explainer.bundle)
    assert [len(own) for own in found] == [3] * 29 + [0]
    for own, image, label in zip(found, case.batch.pixels, case.batch.labels, strict=True):
        pictures = [stored.read(e.reference) if e.reference else e.pixels for e in own]
        assert [label_of(case, picture) for picture in pictures] == [label] * len(own)
        assert len({picture.tobytes() for picture in [image, *pictures]}) == len(own) + 1


def test_counterexemplars_get_the_other_label_that_they_state(case):
    found = case.method.counterexemplars.find(case.batch, case.entries)
    assert sum(map(bool, found)) >= 27
    for own, code, label in zip(found, case.batch.codes, case.batch.labels, strict=True):
        assert len({counter.label for counter in own}) == len(own)
        for counter in own:
            assert label_of(case, counter.pixels) == counter.label != label
            assert not counter.conditions.contain(code)


def test_a_map_has_the_images_size(case):
    maps = case.method.saliency.maps(case.batch.take([2, 5]))
    assert maps.shape == (2, *case.batch.pixels.shape[1:3])
    assert (maps.max(axis=(1, 2)) > 0).all()
