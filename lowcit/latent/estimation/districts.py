"""A model's likelihood and posteriors, a district at a time. Codes are [observed node, row]."""

from collections.abc import Iterator

import numpy as np

from lowcit.latent.model import LatentModel
from lowcit.networks.inference import Inference
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.patterns import number_rows
from lowcit.networks.structure import Tables


def as_evidence(model: LatentModel, codes: np.ndarray) -> dict[int, np.ndarray]:
    """Each observed node's codes, by its position in the model."""
    return dict(zip(model.visible, codes, strict=True))


def districts_of(model: LatentModel, codes: np.ndarray) -> list[list[int]]:
    """The model's districts, once the columns with missing cells count as unknown."""
    incomplete = (codes < 0).any(axis=1)
    return model.districts(unknown=np.array(model.visible)[incomplete].tolist())


def district_likelihoods(model: LatentModel, codes: np.ndarray) -> Iterator[DistrictLikelihood]:
    """The independent parts of the likelihood."""
    for district in districts_of(model, codes):
        yield DistrictLikelihood(model, district, as_evidence(model, codes))


def district_containing(model: LatentModel, codes: np.ndarray, node: int) -> list[int] | None:
    """A node's district; None for a hidden node from which nothing observed descends."""
    for district in districts_of(model, codes):
        if node in district:
            return district
    return None


def hidden_posteriors(
    model: LatentModel, tables: Tables, hidden: int, codes: np.ndarray
) -> np.ndarray:
    """A hidden node's distribution in each row."""
    district = district_containing(model, codes, hidden)
    if district is None:
        # No row says anything of this node, and its table is uniform.
        states = model.sizes[hidden]
        return np.full((codes.shape[1], states), 1 / states)
    distinct_of_row, examples = number_rows(codes)
    evidence = as_evidence(model, codes[:, examples])
    posteriors = Inference(model, district, evidence, asked=[hidden]).marginals(tables)
    return posteriors[distinct_of_row]
