from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxrr import InputError
from jaxrr.formulas import parse

WORDS = [*"ab012+-*/:^()|,=", "log(", "(1|g)", "'t'", "s(", "offset(", "|| g)", "s(a, k ="]


@pytest.mark.parametrize(
    "right, terms, intercept",
    [
        ("1", [], True),
        ("a*b + c", ["a", "b", "c", "a:b"], True),
        ("(a + b + c)^2 - a:c", ["a", "b", "c", "a:b", "b:c"], True),
        ("a/b", ["a", "a:b"], True),
        ("0 + a", ["a"], False),
        ("a - 1", ["a"], False),
        ("a + b:a + a:b", ["a", "a:b"], True),
        ("I( x**2 ) + I(x^2) + poly(x,degree=2)", ["I(x^2)", "poly(x, degree = 2)"], True),
        ("I(x>0|z< -1)", ["I(x > 0 | z < -1)"], True),
        ("I(a || b) + I(a | b)", ["I(a | b)"], True),
        ("s(x) + z + x + offset(w) + (v | g)", ["x", "z"], True),
        ("s(x/10, bs = 'tp') + I(x/10) + s(log(z), k = 4)", ["I(x/10)", "log(z)"], True),
        ("s + offset", ["s", "offset"], True),
    ],
)
def test_terms_expand_as_in_r(right, terms, intercept):
    formula = parse(f"y ~ {right}")
    assert [":".join(term) for term in formula.terms] == terms
    assert formula.intercept == intercept


def test_any_column_name_can_be_written():
    formula = parse(
        "`the answer` ~ cov.age + log(`pay ($)`) + région + class + 年齢 + lambda.0 + C"
    )
    assert formula.response == "the answer"
    assert formula.variables == ("cov.age", "pay ($)", "région", "class", "年齢", "lambda.0", "C")


def test_groups_stand_apart_from_the_fixed_part():
    formula = parse("y ~ (1|g) + x + (1 | a/b/c) + (1 | `my id`:a) + (1 | a:b) + z - z")
    assert formula.groups == (("g",), ("a",), ("a", "b"), ("a", "b", "c"), ("my id", "a"))
    assert formula.variables == ("x",)
    assert parse("y ~ (1 | g)").intercept


@pytest.mark.parametrize(
    "text, message",
    [
        ("sex + age", "one ~"),
        ("y ~", "one ~"),
        ("cbind(y, n - y) ~ x", "trials="),
        ("y ~ y + x", "also on the right"),
        ("y ~ .", "Name the covariates"),
        ("y ~ (0 | g)", "nothing varies"),
        ("y ~ ( | g)", "missing or misplaced"),
        ("y ~ (y | g)", "also on the right"),
        ("y ~ (x^2 | g)", r"write I\(x\^2\)"),
        ("y ~ (log(b) | a/b)", "slope on 'b'"),
        ("y ~ ((1 | a) | g)", "inside the group term"),
        ("y ~ (s(x) | g)", "inside the group term"),
        ("y ~ (1 + offset(x) | g)", "inside the group term"),
        ("y ~ z * offset(x)", "part of an interaction"),
        ("y ~ z - offset(x)", r"offset\(-x\)"),
        ("y ~ log(offset(x))", "term of its own"),
        ("y ~ offset(x, z)", "one expression"),
        ("y ~ offset()", "one expression"),
        ("y ~ offset(2)", "no column"),
        ("y ~ s(x):z", "part of an interaction"),
        ("y ~ I(s(x))", "term of its own"),
        ("y ~ s(x, by = f)", "one curve for all rows"),
        ("y ~ s(x, z)", "one variable"),
        ("y ~ s()", "one variable"),
        ("y ~ s(g, bs = 're')", r"Write \(1 \| g\)"),
        ("y ~ s(x, bs = 'cc')", "cubic regression spline"),
        ("y ~ s(x, fx = TRUE)", "cubic regression spline"),
        ("y ~ s(x, k = 2)", "from 3 to 100"),
        ("y ~ s(x, k = z)", "from 3 to 100"),
        ("y ~ s(x) + s(x, k = 5)", "more than one smooth"),
        ("y ~ x:(1 | g)", "part of an interaction"),
        ("y ~ (1 | a + b)", "must be columns"),
        ("y ~ x + 1 | g", r"as \(1 \| g\)"),
        ("y ~ x + x^2", r"write I\(x\^2\)"),
        ("y ~ (log(x))^2", r"write I\(x\^2\)"),
        ("y ~ age/10", "inside I"),
        ("y ~ age > 30", "inside I"),
        ("y ~ birth year", "backticks"),
        ("y ~ a + ", "missing or misplaced"),
        ("y ~ log(x", "not closed"),
        ("y ~ `x", "Close each quote"),
        ("y ~ d$x", r"from '\$x'"),
        ("y ~ I(1 < x < 2)", "not an expression"),
        ("y ~ log(2)", "no column"),
        ("y ~ te(x, z)", "A smooth has one variable"),
        ("y ~ I(x + open('notes'))", r"open\(\) is not among"),
        ("y ~ I(x.sum())", r"x.sum\(\) is not among"),
        ("y ~ I(log(x)(z))", "not an expression"),
        ("y ~ poly(x, power = 2)", r"poly\(x, degree, raw\) is wrongly called"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwx"), "too many"),
        ("y ~ (a + b + c + d + e + f + g + h)^30", "too many"),
        ("y ~ " + "(" * 400 + "x" + ")" * 400, "parenthesis"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS), max_size=8))
def test_any_text_is_a_formula_or_an_input_error(words):
    with suppress(InputError):
        assert parse("y ~ " + " ".join(words)).response == "y"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("y | weights(w) ~ x", "weights="),
        ("y | trials(n) ~ x", "trials="),
        ("cbind(yes, no) ~ x", "trials="),
        ('y ~ Q("my col")', "backticks"),
        ('y ~ C(x, Treatment("a"))', "relevel"),
    ],
)
def test_other_packages_spellings_get_ours(text, advice):
    with pytest.raises(InputError, match=advice):
        parse(text)
