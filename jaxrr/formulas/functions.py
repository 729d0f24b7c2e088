"""Every function and operator that a formula may use. Each takes the scope first."""

import functools
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from jaxrr.errors import InputError, listed
from jaxrr.formulas.bases import bs, ns, poly
from jaxrr.formulas.checks import refuse_many_levels
from jaxrr.formulas.scope import Scope, as_list, finite, has_codes, is_categorical, numbers
from jaxrr.tables.labels import Levels
from jaxrr.tables.labels.levels import is_ordered
from jaxrr.tables.numbers import as_numbers, counted_as
from jaxrr.tables.spelling import Labelled, value_key


def _elementwise(function: np.ufunc) -> Callable[..., Any]:
    if function.nin == 1:
        return lambda scope, x: function(numbers(x))
    return lambda scope, x, *more: functools.reduce(function, map(numbers, (x, *more)))


def _logical(function: np.ufunc) -> Callable[..., Any]:
    return lambda scope, *values: _elementwise(function)(scope, *map(finite, values))


def _summary(function: Callable[[np.ndarray], Any]) -> Callable[..., float]:
    return lambda scope, x, na_rm=False: scope.remember(
        lambda: float(function(scope.on_all_rows(x)))
    )


def _log(scope: Scope, x: Any, base: Any = np.e) -> np.ndarray:
    return np.log(numbers(x)) / np.log(numbers(base))


def _ifelse(scope: Scope, test: Any, yes: Any, no: Any) -> np.ndarray:
    return np.where(finite(test) != 0, numbers(yes), numbers(no))


def _scale(scope: Scope, x: Any, center: Any = True, scale: Any = True) -> np.ndarray:
    def learn() -> list[float]:
        rows = scope.on_all_rows(x)
        middle = rows.mean() if center is True else float(center)
        spread = np.sqrt(np.sum((rows - middle) ** 2) / max(len(rows) - 1, 1))
        return [float(middle), float(spread if scale is True else scale) or 1.0]

    middle, spread = scope.remember(learn)
    return (numbers(x) - middle) / spread


def _quantile(scope: Scope, x: Any, probs: Any) -> Any:
    shares = probs if isinstance(probs, list) else float(probs)
    return scope.remember(lambda: np.quantile(scope.on_all_rows(x), shares).tolist())


def _constants(scope: Scope, *values: Any) -> list:
    return [one for value in values for one in as_list(value)]


def _categorical(codes: np.ndarray, levels: Levels, ordered: bool, like: Any) -> pd.Series:
    # As objects, labelled values keep their codes.
    coded = any(isinstance(one, Labelled) for one in levels.values)
    labels = pd.Index(levels.values, dtype=object) if coded else levels.labels
    labelled = pd.Categorical.from_codes(codes, labels, ordered)
    return pd.Series(labelled, name=getattr(like, "name", None))


def _seen_levels(column: pd.Series) -> Levels:
    refuse_many_levels(column)
    return Levels.of(column)


def _factor(scope: Scope, x: Any, levels: Any = None, *, ordered: Any = None) -> pd.Series:
    column = x if isinstance(x, pd.Series) else pd.Series(finite(x))

    def learn() -> dict[str, Any]:
        found = _seen_levels(column) if levels is None else Levels.stated(as_list(levels))
        return found.to_json()

    known = Levels.from_json(scope.remember(learn))
    ordered = is_ordered(column) if ordered is None else bool(ordered)
    return _categorical(known.codes(column), known, ordered, column)


def _relevel(scope: Scope, x: Any, ref: Any) -> pd.Series:
    column = _factor(scope, x)
    labels = column.cat.categories
    first = _place(Levels(tuple(labels)), ref)
    return column.cat.reorder_categories(
        labels[[first, *np.delete(range(len(labels)), first)]], ordered=False
    )


def _cut(
    scope: Scope,
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
) -> pd.Series:
    values, edges = finite(x), np.sort(np.array(as_list(breaks), float))
    if len(edges) < 3 or not np.all(np.diff(edges) > 0):
        raise InputError("breaks must be three or more different numbers, as in c(0, 50, Inf).")
    form = "({:.12g},{:.12g}]" if right else "[{:.12g},{:.12g})"
    names = [form.format(*pair).replace("inf", "Inf") for pair in pairwise(edges)]
    codes = np.digitize(values, edges, right=bool(right)) - 1
    if include_lowest and right:
        codes[values == edges[0]], names[0] = 0, "[" + names[0][1:]
    elif include_lowest:
        codes[values == edges[-1]], names[-1] = len(names) - 1, names[-1][:-1] + "]"
    if (outside := (codes < 0) | (codes == len(names))).any():
        raise InputError(f"{listed(np.unique(values[outside]))} is outside the breaks. Widen them.")
    if labels is not None and len(as_list(labels)) != len(names):
        raise InputError(f"these breaks need {len(names)} labels.")
    return _categorical(codes, Levels.stated(labels or names), False, x)


def _as_numeric(scope: Scope, x: Any) -> np.ndarray:
    """The numbers that labels spell, or else their codes, or else ordered categories' ranks."""

    def learn() -> dict[str, Any] | None:
        if not isinstance(x, pd.Series) or not is_ordered(x):
            return None
        spelled = not any(isinstance(value_key(label), str) for label in x.cat.categories)
        return None if spelled else Levels.stated(x.cat.categories).to_json()

    if not (saved := scope.remember(learn)):
        spelled = as_numbers(x) if is_categorical(x) and x.dtype.kind == "O" else np.nan
        return numbers(x) if np.isnan(spelled).any() else np.asarray(spelled)
    scale = Levels.from_json(saved)
    if np.isnan(codes := np.array(counted_as(scale.values), float)).any():
        return scale.codes(x) + 1.0
    places = scale.codes(x, unseen="mark")
    values = np.where(places < 0, as_numbers(x), codes[places])
    scale.refuse_unseen(x, np.isnan(values))
    return values


def _place(levels: Levels, label: Any) -> int:
    (label,) = as_list(label)
    if (place := levels.find(label)) < 0:
        raise InputError(f"{label!r} is not among the labels ({listed(levels.values, 12)}).")
    return place


def _comparable(scope: Scope, x: Any, constants: list, ranks: bool = False) -> tuple[Any, list]:
    """A column and constants as numbers: themselves, or places among the column's labels."""

    def learn() -> dict[str, Any] | None:
        counted = not is_categorical(x) or (ranks and has_codes(x))
        if counted and not any(isinstance(one, str) for one in constants):
            return None
        if ranks and not is_ordered(pd.Series(x)):
            raise InputError("only numbers and ordered categories can be compared with < and >.")
        return _seen_levels(pd.Series(x)).to_json()

    if (saved := scope.remember(learn)) is None:
        return finite(x), constants
    levels = Levels.from_json(saved)
    return levels.codes(x), [_place(levels, one) for one in constants]


def _comparison(function: np.ufunc) -> Callable[..., np.ndarray]:
    def compare(scope: Scope, left: Any, right: Any) -> np.ndarray:
        if bool(np.ndim(left)) == bool(np.ndim(right)):
            return function(finite(left), finite(right))
        column, constant = (left, right) if np.ndim(left) else (right, left)
        ranks = function not in (np.equal, np.not_equal)
        values, (bound,) = _comparable(scope, column, as_list(constant), ranks)
        return function(values, bound) if np.ndim(left) else function(bound, values)

    return compare


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda scope, x: x,
    "log": _log,
    **{name: _elementwise(getattr(np, name)) for name in ("log2", "log10", "log1p", "exp")},
    **{name: _elementwise(getattr(np, name)) for name in ("sqrt", "abs", "floor", "sin", "cos")},
    "pmin": _elementwise(np.minimum),
    "pmax": _elementwise(np.maximum),
    "ifelse": _ifelse,
    "scale": _scale,
    **{name: _summary(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "sd": _summary(functools.partial(np.std, ddof=1)),
    "quantile": _quantile,
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "factor": _factor,
    "as.factor": _factor,
    "C": lambda scope, x: _factor(scope, x),
    "ordered": lambda scope, x, levels=None: _factor(scope, x, levels, ordered=True),
    "relevel": _relevel,
    "cut": _cut,
    "as.numeric": _as_numeric,
    "c": _constants,
}

# Those that take their first argument for categories, and those that take it as it comes.
CLASSIFYING = ("factor", "as.factor", "C", "ordered", "relevel")
NEUTRAL = ("I", "Eq", "NotEq", "In")

# Under the names of their nodes in Python's syntax tree.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _elementwise(np.add),
    "Sub": _elementwise(np.subtract),
    "Mult": _elementwise(np.multiply),
    "Div": _elementwise(np.divide),
    "Pow": _elementwise(np.power),
    "UAdd": _elementwise(np.positive),
    "USub": _elementwise(np.negative),
    "And": _logical(np.logical_and),
    "Or": _logical(np.logical_or),
    "Not": _logical(np.logical_not),
    "Eq": _comparison(np.equal),
    "NotEq": _comparison(np.not_equal),
    "Lt": _comparison(np.less),
    "LtE": _comparison(np.less_equal),
    "Gt": _comparison(np.greater),
    "GtE": _comparison(np.greater_equal),
    "In": lambda scope, x, among: np.isin(*_comparable(scope, x, as_list(among))),
}
