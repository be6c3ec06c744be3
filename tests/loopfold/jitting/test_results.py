"""What comes back is NumPy's in identity, gaps and exact type, and a fall-back names its line."""

import array
import inspect
import textwrap

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same

X = np.arange(12.0).reshape(3, 4)


def strictly(function):
    return lf.jit(function, backend="numpy", strict=True)


def test_a_container_that_is_returned_twice_is_one_object_and_new_each_time():
    def function(x):
        items = [x + 1]
        table = {"items": items}
        return items, table, table

    jitted = strictly(function)
    items, table, again = jitted(X)
    assert table is again and table["items"] is items
    assert jitted(X)[0] is not items


def test_of_two_equal_arguments_the_right_one_is_returned():
    jitted = strictly(lambda x, a, b: (x + 1, a))
    one, other = int("1000"), int("1000")
    for a, b in [(one, one), (one, other), (other, one)]:
        assert jitted(X, a, b)[1] is a


def test_each_read_of_a_method_gives_another_object():
    class Layer:
        def forward(self, x):
            return x + (self.forward is self.forward)

    assert_same(strictly(Layer.forward)(Layer(), X), X)


GAPPED = {
    "real": lambda x: (x * 1j + 1).real,
    "imag, reversed": lambda x: (x * 1j).imag[::-1],
    "a copy in any order": lambda x: (x * 1j).imag.copy("A"),
    "raveled": lambda x: (x * 1j).imag.ravel(),
    "a computed column": lambda x: (x * 2)[:, x[0].argmax()],
    "a computed row": lambda x: (x * 1j)[x[:, 0].argmax()],
    "order= of a ufunc": lambda x: np.add(x, 1, order="F"),
    "the default order=": lambda x: np.add(x, 1, order="K"),
    "order= of a complex ufunc": lambda x: np.multiply(x, 1j, order="C"),
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", GAPPED)
def test_a_write_through_ravel_of_a_result_lands_as_in_numpy(name, order):
    jitted = lf.jit(GAPPED[name], strict=True)
    for x in (np.array(X, order=order), np.array(np.vstack([X, X]), order=order)):
        ours, theirs = jitted(x), GAPPED[name](x)
        ours.ravel()[0] = theirs.ravel()[0] = -7
        assert_same(ours, theirs)
        assert ours.flags.forc == theirs.flags.forc


def adds_in_place(q, n):
    q += n
    return q[1:], q / 2


@pytest.mark.parametrize(
    "function",
    [
        lambda q, n: (q + n, n + q, n * 2, {"best": q.argmax(), "total": q.sum()}),
        lambda q, n: (np.cumsum(q)[::-1], n[q], q[n]),
        adds_in_place,
    ],
)
def test_arrays_of_longlong_compile_with_numpys_types(function):
    def described(value):
        if isinstance(value, tuple | dict):
            return [*map(described, value.values() if type(value) is dict else value)]
        return type(value), value.dtype.char, value.tolist()

    jitted = lf.jit(function, strict=True)
    for code in "lqqlq":
        ours, theirs = ((np.asarray(array.array(code, [2, 0, 1])), np.arange(3)) for _ in range(2))
        assert described((jitted(*ours), ours)) == described((function(*theirs), theirs))


@pytest.mark.parametrize(
    "function",
    [lambda x: x.astype("q"), lambda x: x.astype(np.ulonglong), lambda x: x.sum(dtype="q") + 1],
)
def test_a_cast_to_longlong_gives_one(function):
    jitted = strictly(function)
    assert [jitted(X).dtype.char for _ in range(2)] == [function(X).dtype.char] * 2


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (x + 1).dtype.char, np.ones(2, "q")),
        (lambda x: x.astype(np.dtype(float, metadata={"unit": "m"})).dtype.metadata["unit"], X),
    ],
)
def test_a_variant_of_a_type_is_not_mistaken_for_the_plain_one(function, x):
    with pytest.warns(lf.FallbackWarning):
        assert lf.jit(function)(x) == function(x)


def calls_a_library(x):
    x = x + 1
    inspect.getdoc(textwrap)  # blamed


@np.errstate(all="ignore")
def is_decorated_by_a_library(x):
    return np.unique(x)


def test_a_fall_back_is_blamed_on_the_users_line():
    lines, first = inspect.getsourcelines(calls_a_library)
    (line,) = (first + n for n, text in enumerate(lines) if "# blamed" in text)
    with pytest.warns(lf.FallbackWarning, match=f"line {line}: "):
        lf.jit(calls_a_library)(X)


def test_a_decorator_from_a_library_is_not_blamed():
    _, first = inspect.getsourcelines(is_decorated_by_a_library)
    with pytest.warns(lf.FallbackWarning, match=f"line {first}: "):
        lf.jit(is_decorated_by_a_library)(X)
