"""The prices of European options under the Black-Scholes model."""

import numpy as np

import loopfold as lf


def normal_cdf(x):
    """Abramowitz and Stegun's formula 26.2.17, since NumPy has no erf."""
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = 0.0
    for coefficient in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530):
        series = (series + coefficient) * t
    tail = np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi) * series
    return np.where(x > 0, 1 - tail, tail)


@lf.jit
def black_scholes(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    d2 = d1 - spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d2)
    return call, call - spot + discounted


def problem(n=2_000_000):
    """A book of options."""
    rng = np.random.default_rng(0)
    return rng.uniform(50, 150, n), rng.uniform(50, 150, n), rng.uniform(0.1, 5, n), 0.03, 0.25


if __name__ == "__main__":
    calls, puts = black_scholes(*problem())
    print(f"The mean call costs {calls.mean():.3f} and the mean put {puts.mean():.3f}.")
