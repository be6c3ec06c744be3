"""Everyday programs that hold more than array arithmetic: objects, foreign code, masks, scans."""

import logging

import numpy as np
from scipy import ndimage, special


class Layer:
    def forward(self, x):
        self.x = x
        return x


class NormSwish(Layer):
    """Batch normalisation and a gate, keeping what a backward pass would need."""

    def __init__(self, width):
        self.gain = np.ones(width, np.float32)
        self.bias, self.running = np.zeros((2, width), np.float32)

    def forward(self, x):
        x = super().forward(x)
        mean = x.mean(axis=0)
        self.running = 0.9 * self.running + 0.1 * mean
        self.scale = 1 / np.sqrt(x.var(axis=0) + 1e-5)
        self.normed = (x - mean) * self.scale
        z = self.gain * self.normed + self.bias
        self.gate = 1 / (1 + np.exp(-z))
        return z * self.gate


def lms_equalise(received, wanted, taps, rate):
    """An adaptive filter on complex samples."""
    width = len(taps)
    error = np.zeros(len(received) - width, complex)
    for i in range(len(error)):
        window = received[i : i + width]
        error[i] = wanted[i + width // 2] - np.sum(np.conj(taps) * window)
        taps += rate * np.conj(error[i]) * window
    return error


def sharpen(image, amount):
    """An unsharp mask in linear light, with a call of SciPy and a line of logging."""
    light = np.where(image > 0.04, ((image + 0.055) / 1.055) ** 2.4, image / 12.92)
    luma = 0.21 * light[..., 0] + 0.72 * light[..., 1] + 0.07 * light[..., 2]
    detail = luma - ndimage.uniform_filter(luma, 5)
    logging.getLogger(__name__).info("mean detail %.4f", np.abs(detail).mean())
    light = np.clip(light + amount * np.tanh(4 * detail)[..., None], 0.0, 1.0)
    return np.where(light > 0.003, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)


def kalman(measured, motion, sensor, drift, noise):
    """A filter on matrices of 4 by 4."""
    x, spread, track = np.zeros(len(motion)), np.eye(len(motion)), []
    for z in measured:
        x = motion @ x
        spread = motion @ spread @ motion.T + drift
        gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + noise)
        x = x + gain @ (z - sensor @ x)
        spread = spread - gain @ sensor @ spread
        track.append(x)
    return np.array(track)


def option_value(spot, strike, years, rate, volatility):
    """Black and Scholes's price and delta, with SciPy's `erf`."""
    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + rate * years) / spread + 0.5 * spread
    delta = 0.5 * (1 + special.erf(d / np.sqrt(2)))
    exercised = 0.5 * (1 + special.erf((d - spread) / np.sqrt(2)))
    return spot * delta - strike * np.exp(-rate * years) * exercised, delta


def radial_profile(x, y, energy, bins):
    """Hits and mean energy by ring, for the events that pass a cut."""
    r = np.sqrt(x * x + y * y)
    passes = (energy > 0.2) & (r < 3.0)
    r, energy = r[passes], energy[passes]
    ring = (r * (bins / 3.0)).astype(int)
    hits = np.bincount(ring, minlength=bins)
    deposit = np.bincount(ring, weights=energy, minlength=bins)
    return np.c_[hits, deposit / np.maximum(hits, 1)], np.sum(energy * np.exp(-r)) / energy.sum()


def drawdowns(shocks, drift, volatility):
    """The worst fall of each simulated price, and its mean."""
    prices = 100 * np.exp(np.cumsum(drift - 0.5 * volatility**2 + volatility * shocks, axis=1))
    peak = np.maximum.accumulate(prices, axis=1)
    return (1 - prices / peak).max(axis=1), prices.mean(axis=1)


def _layer_calls(rng, _):
    layer, batches = NormSwish(512), [*rng.standard_normal((8, 256, 512), np.float32)]
    return [(layer, batches[step % 8]) for step in range(120)]


def _lms_calls(rng, _):
    taps, channel = np.zeros(15, complex), [0.2j, 1, 0.3 - 0.1j]
    sent = np.exp(0.5j * np.pi * rng.integers(0, 4, (8, 2000)))
    received = [np.convolve(each, channel, "same") + rng.normal(0, 0.05, 2000) for each in sent]
    return [(*pair, taps, 0.01) for pair in zip(received, sent, strict=True)]


def _sharpen_calls(rng, _):
    return [(rng.random((360, 480, 3), np.float32), 0.3) for _ in range(10)]


def _kalman_calls(rng, _):
    model = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4), 0.01 * np.eye(4), 0.5 * np.eye(2)
    return [(rng.normal(size=(400, 2)).cumsum(axis=0), *model) for _ in range(10)]


def _option_calls(rng, _):
    strike, years, volatility = (
        rng.uniform(*ends, 100_000) for ends in ((60, 140), (0.1, 3), (0.1, 0.5))
    )
    return [(spot, strike, years, 0.03, volatility) for spot in rng.uniform(90, 110, 25).tolist()]


def _profile_calls(rng, _):
    return [(*rng.normal(size=(2, 200_000)), rng.exponential(size=200_000), 64) for _ in range(15)]


def _drawdown_calls(rng, _):
    shocks = rng.normal(size=(2000, 252))
    return [(shocks, 2e-4, volatility) for volatility in np.linspace(0.005, 0.03, 15).tolist()]


EVERYDAY_WORKLOADS = {
    "NormSwish.forward": (NormSwish.forward, _layer_calls),
    "lms_equalise": (lms_equalise, _lms_calls),
    "sharpen": (sharpen, _sharpen_calls),
    "kalman": (kalman, _kalman_calls),
    "option_value": (option_value, _option_calls),
    "radial_profile": (radial_profile, _profile_calls),
    "drawdowns": (drawdowns, _drawdown_calls),
}
