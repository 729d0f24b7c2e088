"""Saving a fit, and loading one."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from jaxrr.errors import DataWarning, InputError
from jaxrr.files import replacing
from jaxrr.models.estimates.residual_means import residuals_of_sample
from jaxrr.models.inference.fitted import Fitted
from jaxrr.models.output import disclosure, migration, netcdf, schema
from jaxrr.models.output.distributions import by_name

# HDF5 reports damage as any of these, and so does a description that breaks the schema.
_DAMAGE = OSError, RuntimeError, LookupError, TypeError, ValueError, AttributeError, OverflowError


def save(fit: Fitted, path: str | Path, group_effects: bool) -> None:
    """Write the fit in the present format. `Fit.save` describes the arguments."""
    if fit.totals is not None:
        for posterior in map(fit.estimating, (True, False)):
            residuals_of_sample(fit, posterior)
    saved = disclosure.with_group_effects(fit) if group_effects else disclosure.screened(fit)
    content = netcdf.to_bytes(schema.write_fit(saved))
    with replacing(Path(path).expanduser()) as partial:
        partial.write_bytes(content)
    if saved.withheld != fit.withheld:
        warnings.warn(disclosure.withholding_note(saved), DataWarning, stacklevel=3)


def read(path: str | Path, classes: Sequence[type]) -> Fitted:
    """Read a file of any format so far. `jaxrr.load` describes the arguments."""
    known = by_name(classes)
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        version, description = netcdf.read(path)
        description = migration.migrated(description) if version == 1 else description
        return schema.read_fit(description, known)
    except (InputError, PermissionError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again, or fit again.") from None
