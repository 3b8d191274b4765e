import numpy as np
import pandas as pd
import pytest

import glmtext as gt


def check(ours, theirs, /, **options):
    return gt.crosscheck({"q": (ours, theirs)}, **options)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (1.0, 1.00001),
        (1e-12, 2e-12),
        (np.nan, np.nan),
        (1.0, np.nan),
        (np.inf, -np.inf),
        (1e300, np.inf),
        ([1.0, 1.0], 1.0),
        ([1.0, 1.0], [[1.0], [1.0]]),
        ([], []),
        (None, None),
    ],
)
def test_disagreement_raises(ours, theirs):
    with pytest.raises(AssertionError, match="^q"):
        check(ours, theirs)


def test_rows_that_are_not_shown_are_still_compared():
    values = np.arange(1.0, 1001)
    assert "and 997 more" in repr(check(values, values))
    with pytest.raises(AssertionError, match=r"q \[999\].*1 of 1000"):
        check(values, np.append(values[:-1], 0))


def test_pandas_objects_are_matched_by_label():
    series = pd.Series({"a": 1.0, "b": 2.0})
    assert check(series, series[::-1]).rows == (
        ("q [a]", "1", "1"),
        ("q [b]", "2", "2"),
    )
    with pytest.raises(AssertionError, match=r"q \[a\]"):
        check(series, pd.Series({"b": 1.0, "a": 2.0}))
    frame = pd.DataFrame({"x": series, "y": 3 * series})
    assert check(frame, frame.iloc[::-1, ::-1]).rows[1] == ("q [a, y]", "3", "3")


def test_other_labels_are_matched_by_position():
    rows = check(pd.Series({"Intercept": 2.0}), pd.Series({"const": 2.0})).rows
    assert rows == (("q [Intercept]", "2", "2"),)


def test_rounding_noise_is_never_shown():
    assert check(-3e-16, 0, atol=1e-9).rows == (("q", "0", "0"),)
    assert check(-0.0051, 0, atol=0.01).rows == (("q", "-0.005", "0"),)
    assert check(-0.0, 0.0).rows == (("q", "0", "0"),)
    tie = 0.1234565
    _, below, above = check(tie - 1e-15, tie + 1e-15).rows[0]
    assert below == above


@pytest.mark.parametrize(
    ("rtol", "shown", "words"),
    [
        (1e-6, "31415.9", "10⁻⁶"),
        (5e-4, "31420", "5 × 10⁻⁴"),
        (0.02, "31400", "0.02"),
    ],
)
def test_digits_follow_the_tolerance(rtol, shown, words):
    table = check(1e4 * np.pi, 1e4 * np.pi, rtol=rtol)
    assert table.rows[0][1] == shown
    assert table.verdict.endswith(f"(relative tolerance {words}).")


def test_verdict_names_both_sides_and_both_tolerances():
    assert check(0, 0, ours="theorem", rtol=1e-4, atol=0.01234).verdict == (
        "Agreement of theorem with statsmodels "
        "(relative tolerance 10⁻⁴, absolute tolerance 0.012)."
    )


def test_failure_says_what_differs_and_by_how_much():
    with pytest.raises(AssertionError) as failure:
        check([1, 0.1 + 0.2], [1, 0.4], ours="theorem", reference="summation")
    assert str(failure.value) == (
        "q [1] fails its check: theorem gives 0.3, but summation gives 0.4 "
        "(relative tolerance 10⁻⁶). Values that disagree: 1 of 2."
    )


def test_labels_stay_text_in_html():
    html = gt.crosscheck({"<b>": (1, 1)}, reference="<i>")._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html and "<i>" not in html


def test_a_check_that_cannot_fail_is_refused():
    with pytest.raises(ValueError, match="nothing"):
        gt.crosscheck({})
    for options in [{"rtol": 1}, {"atol": np.inf}, {"rtol": np.nan}]:
        with pytest.raises(ValueError, match="rtol"):
            check(1, 2, **options)
