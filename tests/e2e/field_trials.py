"""The series of tests/field_trials.h: how many trials each has, and how far a back end may be from
double precision, as a share of a buffer's largest value."""

# The inputs lose nothing in 8 bits, so all error is the rounding of floats.
ROUNDING = 1e-5
# An expert's inner values are rounded to 8 bits.
REQUANTISED = 2e-2

SERIES = {
    "products:F16": (4, ROUNDING),
    "products:Q8_0": (4, ROUNDING),
    "gates:F16": (3, ROUNDING),
    "gates:Q8_0": (3, ROUNDING),
    "routing:F16": (12, ROUNDING),
    "routing:Q8_0": (12, REQUANTISED),
}
