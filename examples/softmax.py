"""Fuse a softmax: the program before and after, a check against NumPy, and the speed-up."""

import timeit

import numpy as np

import loopfold as lf


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def main():
    x = np.random.default_rng(0).standard_normal((4096, 1024), dtype=np.float32)

    traced = lf.trace(softmax, x).unwrap()
    print(f"As traced, one nest an operation:\n\n{traced}")

    scheduled = lf.auto_schedule("llvm")(traced).unwrap()
    print("The steps of the automatic schedule:\n")
    for step in scheduled.history:
        print(f"    {step!s:28}{step.tactic}")
    print(f"\nAfter them:\n\n{scheduled}")

    fused = lf.jit(softmax, strict=True)
    np.testing.assert_allclose(fused(x), softmax(x), rtol=1e-5)
    print("The result matches NumPy's.")

    plain, ours = (
        min(timeit.repeat(lambda f=f: f(x), number=1, repeat=30)) for f in (softmax, fused)
    )
    print(f"NumPy takes {plain * 1e3:.2f} ms and loopfold {ours * 1e3:.2f} ms.")
    print(f"Speed-up: {plain / ours:.1f}")


if __name__ == "__main__":
    main()
