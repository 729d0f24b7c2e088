"""`jaxrr.fit` against the same models written independently in NumPyro."""

import functools

import numpy as np
import pandas as pd
import pytest

import jaxrr
from benchmarks import numpyro_models as peers
from benchmarks.inputs import area_values
from benchmarks.numpyro_runs import Sampler
from jaxrr.diagnostics import effective_size

pytestmark = pytest.mark.filterwarnings("ignore::jaxrr.errors.MixingWarning")

AREAS, WAVES, UNITS, DRAWS = 10, 3, 400, 2000
# A path with two chords has no symmetry, so its eigenvectors are unique but for their signs.
EDGES = pd.DataFrame([(a, a + 1) for a in range(AREAS - 1)] + [(0, 2), (3, 7)])
MOST_ERRORS = 4.75  # passed by chance once in 500,000 comparisons, and there are about 1,000


@functools.cache
def table(family):
    rng = np.random.default_rng(0)
    unit, wave = np.nonzero(rng.random((UNITS, WAVES)) < 0.7)
    area, sex, age = (rng.integers(levels, size=UNITS)[unit] for levels in (AREAS, 2, 5))
    effects = rng.normal(0, 0.5, (WAVES, AREAS)).cumsum(axis=0)
    logit = effects[wave, area] + 0.6 * sex - 0.3 * age + rng.normal(size=UNITS)[unit]
    trials = rng.integers(1, 4, len(unit))
    cuts = [0] if family == "binary" else [-0.2, 1.3]
    answer = np.digitize(logit + rng.logistic(size=len(unit)), cuts)
    if family == "binomial":
        answer = rng.binomial(trials, 1 / (1 + np.exp(-logit)))
    columns = {"id": unit, "wave": wave, "area": area, "y": answer, "n": trials}
    columns |= {"sex": pd.Categorical.from_codes(sex, ["f", "m"])}
    columns |= {"age": pd.Categorical.from_codes(age, list("abcde"))}
    # Weights that vary with the answer and the wave, so that scaling them wrongly shows.
    weights = rng.lognormal(0.4 * (answer > 0) + wave, 0.5)
    return pd.DataFrame(columns | {"w": weights}).sample(frac=1, random_state=0)


def roles(family, longitudinal):
    """The basis and the indicators each meet both kinds of model."""
    given = {"weights": "w", "area": "area", "time": "wave"}
    if family == "binomial":
        given["trials"] = "n"
    elif longitudinal:
        given["unit"] = "id"
    return given | ({"adjacency": EDGES} if (family != "nominal") == longitudinal else {})


def fitted(data, family, **settings):
    settings |= {"method": "gibbs", "chains": 1, "draws": DRAWS, "warmup": 200}
    return jaxrr.fit("y ~ sex + age", data, family, **settings).posterior


def survey(family, **given):
    return peers.Survey(table(family), "y", ["sex", "age"], family, **given)


def sampled(peer):
    return Sampler(peer, warmup=200, acceptance=0.9).run(0, DRAWS).draws


@functools.cache
def reference(family, longitudinal):
    read = survey(family, **roles(family, longitudinal))
    draws = sampled(peers.published(read, longitudinal))
    if read.adjacency is not None:
        vectors = read.eigenvectors()
        # jaxrr makes the largest entry of each positive.
        signs = np.sign([column[abs(column).argmax()] for column in vectors.T])
        draws["area_effects"] = draws["area_effects"] * signs
    return draws


def moments(draws):
    """The mean and the variance, and the squares of their Monte Carlo errors."""
    parts = draws, (draws - draws.mean(axis=1, keepdims=True)) ** 2
    errors = [part.var(axis=(0, 1)) / effective_size(part) for part in parts]
    return np.array([part.mean(axis=(0, 1)) for part in parts]), np.array(errors)


def worst_gaps(posterior, theirs):
    """By variable, in Monte Carlo errors. SDs are compared as logs, having heavy tails."""
    assert posterior.variables.keys() == theirs.keys()
    gaps = {}
    for name, variable in posterior.variables.items():
        pair = variable.draws, theirs[name]
        assert pair[0].squeeze().shape == pair[1].squeeze().shape
        pair = (one.reshape(1, DRAWS, -1).astype(float) for one in pair)
        (ours, own_error), (other, error) = (
            moments(np.log(one) if name.endswith("_sd") else one) for one in pair
        )
        gaps[name] = np.max(abs(ours - other) / np.sqrt(own_error + error))
    return gaps


def published_gaps(data, family, longitudinal, **settings):
    settings |= roles(family, longitudinal) | {"preset": "published", "longitudinal": longitudinal}
    return worst_gaps(fitted(data, family, **settings), reference(family, longitudinal))


@pytest.mark.parametrize("longitudinal", [False, True])
@pytest.mark.parametrize("family", ["binary", "binomial", "nominal", "ordinal"])
def test_published_models_agree(family, longitudinal):
    data = table(family)
    gaps = published_gaps(data, family, longitudinal)
    assert max(gaps.values()) < MOST_ERRORS, gaps
    if family == "binary":
        # Two plausible bugs: weights that are a little off, and weights scaled otherwise.
        for wrong, settings in [(data["w"] ** 0.8, {}), (data["w"], {"scaling": "effective"})]:
            gaps = published_gaps(data.assign(w=wrong), family, longitudinal, **settings)
            assert max(gaps.values()) > MOST_ERRORS, gaps


def test_default_model_agrees():
    given = {"weights": "w", "area": "area", "time": "wave", "adjacency": EDGES}
    priors = dict.fromkeys(["area_effects", "area_by_wave"], "normal")  # the peer has no jumps
    priors["area_by_wave_phi"] = "uniform(0, 0.9)"  # three waves cannot show that changes persist
    settings = {"scaling": "sample", "calibrate": False, "priors": priors}
    posterior = fitted(table("ordinal"), "ordinal", **settings, **given)
    basis, profiles = area_values(posterior.structure.model)
    changes = peers.Changes(persist=True, by_step=True)
    theirs = sampled(peers.default(survey("ordinal", **given), basis, profiles, changes))
    theirs["spatial_effects"] = theirs["spatial_effects"] @ basis.T
    # jaxrr reports the waves about their mean, which goes to the cutpoints.
    for name in ("wave_effects", "wave_by_step"):
        by_wave = theirs[name].reshape(DRAWS, WAVES, -1)
        common = by_wave.mean(axis=1, keepdims=True)
        theirs[name] = (by_wave - common).reshape(theirs[name].shape)
        cutpoints = theirs["cutpoints"].reshape(DRAWS, 1, -1) - common
        theirs["cutpoints"] = cutpoints.reshape(theirs["cutpoints"].shape)
    # jaxrr reports a coefficient as its mean over the steps. The first age is the last column.
    mean = theirs["coefficients_by_step"].mean(axis=-2, keepdims=True)
    theirs["coefficients_by_step"] = theirs["coefficients_by_step"] - mean
    for name, columns in {"coefficients": [0], "age_effects": [5, 1, 2, 3, 4]}.items():
        theirs[name] = theirs[name] + mean[..., columns].reshape(theirs[name].shape)
    # It reports each age against the first, whose effect joins the cutpoints.
    sex, ages = (theirs[name].reshape(DRAWS, -1) for name in ("coefficients", "age_effects"))
    by_step = theirs["coefficients_by_step"].reshape(DRAWS, -1, 6)
    first = ages[:, None, :1] + by_step[..., 5:]
    theirs["cutpoints"] = theirs["cutpoints"].reshape(*first.shape[:2], -1) - first
    theirs["coefficients"] = np.hstack([sex, ages[:, 1:] - ages[:, :1]])
    theirs["coefficients_by_step"] = by_step[..., :5] - by_step[..., 5:] * (np.arange(5) > 0)
    gaps = worst_gaps(posterior, theirs)
    assert max(gaps.values()) < MOST_ERRORS, gaps
