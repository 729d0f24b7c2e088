"""What a fit prints."""

from dataclasses import replace

from tests.models.small_fits import stored_fit


def test_the_print_out_says_which_model_gives_census_estimates():
    fit = stored_fit()
    for text in (repr(fit), fit._repr_html_()):
        assert "a second model without the previous answer" in " ".join(text.split())
    assert "second model" not in repr(replace(fit, without_previous=None))
