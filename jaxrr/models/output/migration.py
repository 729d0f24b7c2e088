"""From a description in format 1 to one in format 2, as plain data.

Format 1 wraps each object as {tag: content}. Its tags and keys are facts about stored files, so
nothing here follows a change in the library.
"""

from typing import Any

_KINDS = {
    "Sequential": "sequential",
    "StickBreaking": "stick_breaking",
    "Cumulative": "cumulative",
    "Normal": "normal",
    "Exchangeable": "exchangeable",
    "RandomWalk": "random_walk",
    "Stationary": "stationary_ar1",
    "AutoRegressive": "ar1",
    "HalfCauchy": "half_cauchy",
    "HalfNormal": "half_normal",
    "InverseGammaVariance": "inverse_gamma_variance",
    "Uniform": "uniform",
}
_SAME_IN_BOTH = ("Covariates", "Levels", "Waves")

Description = dict[str, Any]


def migrated(description: Description) -> Description:
    """Describe the same fit in format 2. Arrays are passed on, so the draws are exact."""
    fit = _unwrapped(description)
    sizes, other = fit["sample_sizes"], fit["without_previous"]
    return {
        "settings": fit["settings"],
        "rows_used": fit["rows"],
        "rows_dropped": fit["dropped"],
        "screened": False,
        "encoding": _encoding(fit["posterior"]["structure"]["encoding"]),
        "sample_sizes": [_grouping(sizes["grouping"]) | {"counts": sizes["counts"]}],
        "posterior": _posterior(fit["posterior"]),
        "posterior_without_previous": other and _posterior(other),
    }


def _unwrapped(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    [(tag, content)] = saved.items()
    if tag in _SAME_IN_BOTH:
        return content
    if tag in ("tuple", "list"):
        return [_unwrapped(one) for one in content]
    fields = {name: _unwrapped(one) for name, one in content.items()}
    return {"kind": _KINDS[tag], **fields} if tag in _KINDS else fields


def _encoding(encoding: Description) -> Description:
    design = encoding.get("randomizer")  # which files of jaxrr 0.1 lack
    return {
        "family": encoding["family"],
        "covariates": encoding["covariates"],
        "categories": encoding["categories"],
        "time": encoding["time"],
        "waves": encoding["waves"],
        "groups": [{"factor": k, **_grouping(one)} for k, one in encoding["groups"].items()],
        "adjacency": encoding["edges"],
        "randomization": design
        and {
            "design": design["text"],
            "nuisance": design["extra"],
            "base": design["base"],
            "slope": design["slope"],
        },
    }


def _grouping(grouping: Description) -> Description:
    columns = [{"name": name, "levels": one} for name, one in grouping["levels"].items()]
    return {"columns": columns, "codes": grouping["keys"]}


def _posterior(posterior: Description) -> Description:
    structure, draws = posterior["structure"], posterior["draws"]
    model = structure["model"]
    return {
        "likelihood": model["family"],
        "category_order": structure["order"],
        "times": model["times"],
        "centred": structure["centred"],
        "shrunk_factors": structure["baselines"],
        "factors": [
            {"name": name, "levels": factor["levels"], "basis": factor["values"]}
            for name, factor in model["factors"].items()
        ],
        "terms": [
            {
                **{
                    k: term[k] for k in ("name", "factor", "columns", "by_wave", "by_step", "prior")
                },
                "effects": draws["effects"][term["name"]],
                "hyperparameters": draws["hypers"][term["name"]],
            }
            for term in model["terms"]
        ],
        "nuisance": draws["hypers"].get("device", {}).get("extra"),
        "sampler": {
            "method": posterior["method"],
            "iterations": posterior["iterations"],
            "target_ess": posterior["wanted_ess"],
            "statistics": posterior["statistics"],
        },
    }
