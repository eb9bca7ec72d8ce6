import numpy as np
import pytest
import torch
from torchvision.transforms import functional

from poemflow.models.scoring import decide, in_batches, to_probabilities, to_tensor
from poemflow.schemas.model import InputSpec

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 4, 5, 3), np.uint8)


def test_normalising_equals_torchvision_to_the_last_bit():
    moments = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    spec = InputSpec(name="x", dtype="float32", shape=(3, 4, 5), divisor=255, **moments)
    expected = functional.normalize(torch.stack([*map(functional.to_tensor, PIXELS)]), **moments)
    assert (to_tensor(PIXELS, spec) == expected.numpy()).all()


@pytest.mark.parametrize(("fixed_batch", "sizes"), [(None, [3, 3, 3, 1]), (4, [4, 4, 4])])
def test_any_number_of_images_is_split_into_batches_that_the_model_takes(fixed_batch, sizes):
    spec = InputSpec(name="x", dtype="uint8", shape=(60,), fixed_batch=fixed_batch)
    seen = []
    outputs = in_batches(lambda tensor: seen.append(len(tensor)) or tensor[:, :2], spec, 180)
    assert (outputs(PIXELS) == PIXELS[:, 0, :2, 0]).all()
    assert seen == sizes


@pytest.mark.filterwarnings("error")
def test_huge_logits_give_probabilities_and_an_infinite_one_spoils_only_its_row():
    scores = to_probabilities(np.float32([[1000, 0], [np.inf, 0], [0, 0]]), "logits")
    np.testing.assert_array_equal(scores, [[1, 0], [np.nan, np.nan], [0.5, 0.5]])


@pytest.mark.parametrize(
    ("scores", "thresholds", "label"),
    [
        ([0.6, 0.25, 0.15], {}, 0),
        ([0.6, 0.25, 0.15], {2: 0.15}, 2),
        ([0.6, 0.26, 0.14], {2: 0.15}, 0),
        ([0.6, 0.25, 0.15], {0: 0.9}, 1),
        ([0.6, 0.25, 0.15], {1: 0.2, 2: 0.1}, 2),
        ([0.6, 0.25, 0.15], {0: 0.9, 1: 0.3, 2: 0.9}, 1),
    ],
)
def test_a_class_with_a_threshold_wins_from_that_score_up_and_only_then(scores, thresholds, label):
    assert decide(np.float32([scores]), thresholds).tolist() == [label]
