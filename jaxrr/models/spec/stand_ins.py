"""The models that give estimates in place of the one whose parameters are reported."""

from dataclasses import replace

from jaxrr.models.data.families import FAMILIES
from jaxrr.models.data.survey import Survey
from jaxrr.models.spec.settings import Options


def for_estimates(survey: Survey, options: Options) -> tuple[Survey, Options]:
    """Put the default ordinal model in place of the default cumulative one. Others stay the same.

    Where odds are not proportional, a cumulative model's shares are wrong by more than their
    intervals allow. Priors carry over, but for the cutpoints', which mean something else there.
    """
    encoding = survey.encoding
    cumulative = encoding.family is FAMILIES["cumulative"] and len(encoding.categories) > 2
    if options.published or not cumulative:
        return survey, options
    ordinal = survey._replace(encoding=replace(encoding, family=FAMILIES["ordinal"]))
    return ordinal, _without_priors_of("cutpoints", options)


def without_previous(options: Options) -> Options:
    """Leave the previous answer out, as counts from a census need."""
    priors = {key: one for key, one in (options.priors or {}).items() if key != "previous"}
    return replace(options, previous=False, priors=priors)


def _without_priors_of(term: str, options: Options) -> Options:
    priors = dict(options.priors or {})
    own = getattr(priors.pop(term, None), "hyperpriors", ())
    for name in own:
        priors.pop(f"{term}_{name}", None)
    return replace(options, priors=priors)
