"""These words say whether a finished function is the estimator that it claims to implement."""

from gradnoise.estimators.profiling.matching import VarianceMatch

from ...wording import number, with_error


def both_variances(match: VarianceMatch) -> str:
    """Return a clause that gives the variance and the one that it is held against."""
    expected = with_error(*match.expected) if match.expected.se else number(match.expected.value, 4)
    if match.expects_zero:
        expected = "zero" if match.basis == "limit" else "zero, to within rounding"
    elif match.basis == "exact":
        expected = f"exactly {expected}"
    where = "in a typical small group of draws " if match.basis == "typical" else ""
    whose = "the limit" if match.basis == "limit" else f"{match.standard}'s"
    return f"{where}its variance is {with_error(*match.found)}, and {whose} is {expected}"


def match_sentence(match: VarianceMatch) -> str:
    opening = {
        "same": f"It is as noisy as {match.standard}, which it implements",
        "unclear": f"The draws are too few to tell whether it is as noisy as {match.standard}",
    }.get(match.verdict, f"It is NOT {match.standard}, which it claims to implement")
    return f"{opening}: {both_variances(match)}."
