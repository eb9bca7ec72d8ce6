"""ABELE and the examples, in a world of two pixels whose right answers can be written out."""

from dataclasses import replace

import numpy as np
import pytest

from poemflow.engine.autoencoder.abele import Abele
from poemflow.engine.autoencoder.counterexemplars import EditFinder
from poemflow.engine.autoencoder.encoder import LatentEncoder
from poemflow.engine.autoencoder.exemplars import farthest
from poemflow.engine.autoencoder.routes import step_past
from poemflow.engine.autoencoder.space import Landmarks, LatentSpace, Plausibility
from poemflow.engine.base.boxes import Boxes
from poemflow.engine.base.codes import LabelledCodes
from poemflow.engine.classifier import Classifier
from poemflow.explainer.parts.maps import exemplar_difference
from poemflow.schemas.manifest import AbeleSpec
from poemflow.schemas.settings import ExplainSettings

INF = np.inf
# A code is the two pixels, with 128 at 0 and a unit of 32 grey levels.
SPACE = LatentSpace(
    encoder=lambda pixels: (pixels.reshape(-1, 2).astype(np.float32) - 128) / 32,
    decoder=lambda codes: (codes.reshape(-1, 1, 2, 1) * 32 + 128) / 255,
    size=(1, 2),
    working_size=(1, 2),
)


def by_first_pixel(pixels):
    return np.eye(2, dtype=np.float32)[(pixels[:, 0, 0, 0] > 160).astype(int)]


def classifier(scores):
    return Classifier(scores, lambda rows: rows.argmax(axis=1))


def image(first, second):
    return np.array([[[[first], [second]]]], np.uint8)


@pytest.fixture(scope="module")
def abele():
    model = classifier(by_first_pixel)
    pixels = SPACE.render(np.random.default_rng(0).normal(size=(2, 2000, 2)).astype(np.float32))
    reference, calibration = (
        LabelledCodes(SPACE.encode(half), model.labels(half)) for half in np.split(pixels, 2)
    )
    landmarks = np.stack([reference.codes[reference.labels == label][:200] for label in (0, 1)])
    plausibility = Plausibility(lambda codes: np.zeros(len(codes)), Landmarks(landmarks), -1, 0.5)
    spec = AbeleSpec(real_neighbours=300, synthetic_neighbours=48, pool_draws=100, pool_size=50)
    return Abele(model, SPACE, plausibility, reference, calibration, spec)


def build(abele, pixels, label):
    return abele.build(pixels[0], SPACE.encode(pixels)[0], label)


def search(abele, pixels, entry, **settings):
    batch = LatentEncoder(abele.classifier, abele.space).encode(pixels)
    parts = abele.classifier, abele.space, abele.plausibility
    finder = EditFinder(*parts, ExplainSettings(**settings))
    return finder.find(replace(batch, labels=np.array([entry.label])), [entry])[0]


def test_the_first_step_is_the_papers_worked_example():
    code = np.array([0.8, -0.34, 0.58, -0.13])
    counter_rule = Boxes(np.array([-INF, -0.45, 0.6, -INF]), np.array([1.3, INF, INF, INF]))
    first = step_past(code, counter_rule.failed_by(code), margin=0.04)
    np.testing.assert_allclose(first, [0.8, -0.34, 0.64, -0.13])


def test_a_draft_has_the_rule_and_the_support_of_the_whole_entry(abele):
    pixels = image(140, 128)
    draft, entry = abele.draft(pixels[0], SPACE.encode(pixels)[0], 0), build(abele, pixels, 0)
    np.testing.assert_array_equal(draft.rule.low, entry.rule.low)
    np.testing.assert_array_equal(draft.rule.high, entry.rule.high)
    assert (draft.support, draft.agreeing) == (entry.support, entry.agreeing)
    assert len(draft.pool) == 0 < len(entry.pool)


def test_the_rule_finds_the_models_boundary(abele):
    entry = build(abele, image(140, 128), 0)
    assert entry.rule.high[0] == pytest.approx(1, abs=0.07)
    assert entry.precision > 0.98
    assert entry.counter_labels.tolist() == [1]
    assert entry.counter_rules.low[0, 0] == pytest.approx(1, abs=0.07)


def test_a_rule_holds_for_an_image_deep_among_another_label(abele):
    pixels = image(90, 128)
    entry = build(abele, pixels, 1)
    assert entry.label == 1
    assert entry.rule.contain(SPACE.encode(pixels)[0])


def test_precision_is_counted_on_images_that_the_tree_did_not_see(abele):
    contrary = LabelledCodes(abele.calibration.codes, 1 - abele.calibration.labels)
    entry = build(replace(abele, calibration=contrary), image(140, 129), 0)
    assert entry.support > 100
    assert entry.precision < 0.02


def test_the_pool_satisfies_the_rule_and_has_its_label(abele):
    entry = build(abele, image(200, 100), 1)
    assert len(entry.pool) >= 40
    assert entry.rule.contain(entry.pool).all()
    assert (SPACE.render(entry.pool)[:, 0, 0, 0] > 160).all()


def test_the_same_image_builds_the_same_entry(abele):
    assert build(abele, image(140, 128), 0).id == build(abele, image(140, 128), 0).id


@pytest.mark.parametrize("towards_reference", [True, False])
def test_a_counterexemplar_lies_just_past_the_boundary(abele, towards_reference):
    pixels = image(120, 128)
    [found] = search(abele, pixels, build(abele, pixels, 0), towards_reference=towards_reference)
    assert found.label == 1
    assert 160 < found.pixels[0, 0, 0] < 170
    assert abs(int(found.pixels[0, 1, 0]) - 128) < 8
    assert not found.conditions.contain(SPACE.encode(pixels)[0])


@pytest.mark.parametrize("answer", [[1, 0], [np.nan, np.nan]])
def test_there_is_no_counterexemplar_that_the_model_does_not_confirm(abele, answer):
    pixels = image(120, 128)
    unmoved = classifier(lambda shown: np.tile(np.float32(answer), (len(shown), 1)))
    assert search(replace(abele, classifier=unmoved), pixels, build(abele, pixels, 0)) == []


def test_detail_that_no_code_holds_fades_as_a_last_resort(abele):
    blind = replace(SPACE, encoder=lambda pixels: np.zeros((len(pixels), 2), np.float32))
    pixels, entry = image(0, 128), build(abele, image(128, 128), 0)
    [found] = search(replace(abele, space=blind), pixels, entry)
    assert found.label == 1
    assert found.pixels[0, 0, 0] > 160


def test_an_implausible_edit_is_never_shown(abele):
    pixels = image(128, 128)
    wary = replace(abele.plausibility, discriminator=lambda codes: -5.0 * (codes[:, 0] > 0.5))
    assert search(replace(abele, plausibility=wary), pixels, build(abele, pixels, 0)) == []


def test_exemplars_come_farthest_first():
    pools = [np.float32([[1], [5], [-3]]), np.empty((0, 1), np.float32), np.float32([[9], [0]])]
    orders = map(farthest, pools, np.float32([[0], [0], [8]]), strict=True)
    assert [order.tolist() for order in orders] == [[1, 2, 0], [], [1, 0]]


@pytest.mark.parametrize("count", [1, 2, 5, 20])
def test_the_difference_is_the_median_of_image_minus_exemplar(count):
    random = np.random.default_rng(count)
    pixels = random.integers(256, size=(3, 4, 5, 3), dtype=np.uint8)
    exemplars = random.integers(256, size=(3, count, 4, 5, 3), dtype=np.uint8)
    expected = np.median(pixels[:, None] - exemplars.astype(float), axis=1).mean(axis=-1) / 255
    np.testing.assert_allclose(exemplar_difference(pixels, exemplars), expected, atol=1e-6)
