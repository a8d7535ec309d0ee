import pytest

from evalreport.utils import formatting


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.500"),
        (0.99996, "0.99996"),
        (1, "1.000"),
        (-0.25, "−0.250"),
        (-1e-9, "0.000"),
        (float("nan"), "–"),
    ],
)
def test_format_number_rounds_without_hiding_imperfection(value, text):
    assert formatting.format_number(value) == text


def test_counts_are_rounded_and_lists_truncated():
    assert [formatting.format_count(x) for x in (1234, 0.25, 1234.6)] == ["1,234", "0.25", "1,235"]
    assert formatting.join_reprs(["a", 1, True, 4], 3) == "'a', 1, True and 1 more"


@pytest.mark.parametrize(
    ("numbers", "signed", "expected"),
    [
        ((0.0054, 0.00536, 0.00546), False, ("0.0054", "0.0054–0.0055")),
        ((0.00541, 0.00536, 0.00544), False, ("0.00541", "0.00536–0.00544")),
        ((9.24, 6.025, 13.49), False, ("9.240", "6.025–13.490")),
        ((127.8, -71.07, 327.5), False, ("127.8", "−71.1 to 327.5")),
        ((20.2, -3000.2, 3040.6), True, ("+20", "−3,000 to +3,041")),
        ((0.01, 0.0004, 0.0196), True, ("+0.0100", "+0.0004 to +0.0196")),
        ((0.99, 0.95, 0.99996), False, ("0.990", "0.950–1.000")),
    ],
)
def test_estimate_and_interval_have_the_same_decimals(numbers, signed, expected):
    assert formatting.format_estimate(*numbers, signed=signed) == expected


def test_costs_keep_their_fraction():
    assert formatting.format_number(149.5, digits=2) == "149.5"
    assert formatting.format_amounts([149.5, 100, 49.5]) == ["149.5", "100.0", "49.5"]
    assert formatting.format_amounts([150.0, 100.0, 0.0]) == ["150", "100", "0"]
    assert formatting.format_amounts([18479.3, 394.1]) == ["18,479", "394"]


def test_percentage_below_100_is_not_rounded_to_100():
    fractions = (0.032, 0.5, 0.996, 0.9996, 1)
    expected = ["3.2%", "50%", "99.6%", "99.96%", "100%"]
    assert [formatting.format_percent(fraction) for fraction in fractions] == expected
