"""Neither a kernel nor a refusal serves a call that differs from the one that it was made for."""

import collections
import enum
import numbers
import sys
import types
import warnings

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Refused
from loopfold.jitting import kernels
from tests.loopfold.jitting.agreement import assert_same

X = np.arange(1.0, 5.0)
Key = enum.StrEnum("Key", "a")


def strictly(function):
    return lf.jit(function, backend="numpy", strict=True)


def outcome(function, *args):
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args)
    except Exception as error:
        return type(error)


def first_key(table):
    return str(next(iter(table)))


LOOK_ALIKES = {
    "keys": (first_key, {2: 0}, {2.0: 0}, {np.int8(2): 0}, {1: 0}, {True: 0}),
    "zeros as keys": (first_key, {0.0: 0}, {-0.0: 0}, {(1, 0): 0}, {(1, False): 0}),
    "a string and a member": (lambda t: type(next(iter(t))) is str, {"a": 0}, {Key.a: 0}),
    "ranges": (lambda r: r.stop, range(0, 9, 4), range(0, 12, 4), range(3, 3), range(0)),
    "slices": (lambda s: s.step, slice(0, 2), slice(0, 2, 1)),
    "durations": (lambda t: int(t.astype("i8")), np.timedelta64(1, "m"), np.timedelta64(60, "s")),
    "units": (str, np.timedelta64(1, "m"), np.timedelta64(1, "s"), np.timedelta64("NaT")),
    "complex zeros": (str, complex(1, 0.0), complex(1, -0.0), np.complex64(1)),
    "long and long long": (lambda t: t.char, np.dtype("l"), np.dtype("q")),
    "byte orders": (lambda t: t.str, np.dtype("<f8"), np.dtype(">f8")),
    "metadata": (
        lambda t: str(t.metadata),
        *(np.dtype("f8", metadata={"scale": scale}) for scale in (2, 2.0)),
        np.dtype("f8"),
    ),
    "alignment": (lambda t: t.isalignedstruct, np.dtype("f8,f8"), np.dtype("f8,f8", align=True)),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_values_that_look_alike_are_told_apart(name):
    describe, *values = LOOK_ALIKES[name]
    jitted = strictly(lambda x, value: (x + 1, describe(value)))
    for value in values * 2:
        assert_same(jitted(X, value), (X + 1, describe(value)))


@pytest.mark.parametrize("variant", [np.dtype("q"), np.dtype("l", metadata={"unit": "m"})])
def test_a_variant_of_an_arrays_type_reaches_the_result(variant):
    jitted = lf.jit(lambda x: x.copy(), backend="numpy")
    jitted(np.ones(3, "l"))
    result = outcome(jitted, np.ones(3, variant))
    assert (result.dtype.char, result.dtype.metadata) == (variant.char, variant.metadata)


@pytest.mark.parametrize("base", [int, float, np.int32, np.float64])
def test_a_subclass_of_a_number_may_hold_more(base):
    value = type("Tagged", (base,), {})(2)
    jitted = lf.jit(lambda x, value: x * value.gain, backend="numpy")
    for value.gain in (3, 4):
        assert_same(outcome(jitted, X, value), X * value.gain)


def test_a_short_lived_stand_in_is_not_taken_for_the_result():
    class Amplifier:
        gain = 3.0

    jitted = strictly(lambda a, x: [(x * type(a).gain, [n], n + 0.5) for n in range(30)])
    for Amplifier.gain in (3.0, 4.0):
        assert_same(jitted(Amplifier(), X), jitted.__wrapped__(Amplifier(), X))


def test_changes_to_an_enum_are_seen():
    Channel = enum.Enum("Channel", "RED GREEN")

    def function(x, channel):
        return x * getattr(channel, "gain", 1) + getattr(Channel.GREEN, "gain", channel.value)

    jitted, gains = strictly(function), np.ones(4)
    for change in (
        lambda: None,
        lambda: setattr(Channel, "gain", 7),
        lambda: setattr(Channel.RED, "gain", 2),
        lambda: setattr(Channel.RED, "gain", 2.5),
        lambda: setattr(Channel.GREEN, "gain", gains),
        lambda: gains.fill(9),
        lambda: delattr(Channel.GREEN, "gain"),
    ):
        change()
        assert_same(jitted(X, Channel.RED), function(X, Channel.RED))


def test_flags_compile():
    Flags = enum.Flag("Flags", "A B C")
    jitted = strictly(lambda x, flags: x + (Flags.A in ~flags) + (flags | Flags.B).value)
    for flags in (Flags.A, Flags.B | Flags.C) * 2:
        assert_same(jitted(X, flags), jitted.__wrapped__(X, flags))


def test_a_function_that_changes_an_enum_does_so_once_a_call():
    Channel = enum.Enum("Channel", "RED")
    Channel.RED.uses = 0

    def function(x):
        Channel.RED.uses += 1
        return x * Channel.RED.uses

    jitted = lf.jit(function, backend="numpy")
    assert_same([outcome(jitted, X) for _ in range(3)], [X, 2 * X, 3 * X])


def test_changes_to_a_named_tuple_class_are_seen():
    Point = collections.namedtuple("Point", "x y", defaults=[1])
    gains = [2]

    def function(point):
        return point.x * getattr(point, "gain", 1) + Point(0).y

    jitted = lf.jit(function, backend="numpy")
    for change in (
        lambda: None,
        lambda: setattr(Point, "gain", 7),
        lambda: setattr(Point.__new__, "__defaults__", (5,)),
        lambda: setattr(Point, "x", property(lambda point: point[0] * gains[0])),
        lambda: gains.insert(0, 3),
    ):
        change()
        assert_same(outcome(jitted, Point(X)), function(Point(X)))


def test_changes_to_an_objects_class_are_seen():
    class Option:
        pass

    jitted = lf.jit(lambda x, a, b: x + bool(a) + 2 * (a == b), backend="numpy")
    for name, method in {
        "plain": None,
        "__bool__": lambda _: False,
        "__eq__": lambda *_: True,
    }.items():
        setattr(Option, name, method)
        arguments = X, Option(), Option()
        assert_same(outcome(jitted, *arguments), jitted.__wrapped__(*arguments))


def test_renamed_fields_are_seen():
    record, jitted = np.dtype("f8,f8"), strictly(lambda x, t: (x * len(t.names[0]), t))
    for record.names in (("a", "b"), ("long", "b")):
        scaled, returned = jitted(X, record)
        assert_same(scaled, X * len(record.names[0]))
        assert returned is record


@pytest.mark.parametrize(
    "make", [lambda: int("1000"), lambda: "".join(["a", " b"]), lambda: float(".5")]
)
def test_is_tells_equal_values_apart(make):
    def function(x, a, b):
        own = (1000, "a b", 0.5)
        return x + (a is b) + 2 * any(a is each for each in own), own

    one, other, jitted = make(), make(), strictly(function)
    literal = next(each for each in function(X, 0, 0)[1] if each == one)
    for pair in [(one, one), (one, other), (literal, other), (other, one), (literal, literal)] * 2:
        assert_same(jitted(X, *pair), function(X, *pair))


@pytest.mark.parametrize(
    "make", [lambda: int("1000"), lambda: range(3), lambda: (X, 1), lambda: np.int8(3)]
)
def test_a_returned_argument_is_that_of_this_call(make):
    jitted = strictly(lambda x, value: (x + 1, value))
    for value in (make(), make()):
        assert jitted(X, value)[1] is value


def test_in_tells_one_nan_from_another():
    jitted = strictly(lambda x, a, b: x + (a in [b]))
    assert_same([jitted(X, np.nan, b) for b in (np.nan, float("nan"))], [X + 1, X])


def test_a_class_that_is_registered_later_is_seen():
    class Amount:
        pass

    jitted = strictly(lambda x, amount: x + isinstance(amount, numbers.Real))
    assert_same(jitted(X, Amount()), X)
    numbers.Real.register(Amount)
    assert_same(jitted(X, Amount()), X + 1)


def test_an_empty_cell_is_read_again():
    def function(x, use):
        return x * late if use else x + 1

    jitted = strictly(function)
    assert_same(jitted(X, False), X + 1)
    assert outcome(jitted, X, True) is NameError
    late = 3
    assert_same(jitted(X, True), X * 3)


@pytest.mark.parametrize(
    "literal", [lambda: np.log(0), lambda: np.float64(1) / 0, lambda: np.nanmax([np.nan])]
)
def test_literals_warn_on_every_call(literal):
    def messages(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            function(X)
        return [(each.category, str(each.message), each.filename) for each in caught]

    jitted = strictly(lambda x: np.maximum(x, literal()))
    assert [messages(jitted) for _ in range(2)] == [messages(jitted.__wrapped__)] * 2 != [[], []]


def test_print_options_are_read_again():
    jitted = strictly(lambda x: (x + 1, f"{np.float32(2)!r}"))
    for legacy in (False, "1.25"):
        with np.printoptions(legacy=legacy):
            assert jitted(X)[1] == repr(np.float32(2))


def test_the_date_is_not_a_literal():
    with pytest.raises(Refused, match="clock"):
        strictly(lambda x: x + np.datetime64("now").astype(int))(X)


class Computed:
    def __getattr__(self, name):
        return 2


def with_gain():
    holder = Computed()
    holder.gain = 3
    return holder


REFUSED_THEN_COMPILED = {
    "an integer": (lambda x, n: np.unique(x) if n > 5 else x * n, 9, 1),
    "a float": (lambda x, t: np.unique(x) if t > 5 else x * t, 9.0, 1.0),
    "a leading size": (
        lambda _, y: np.unique(y) if len(y) > 50 else y + 1,
        np.ones(60),
        np.ones(9),
    ),
    "a trailing size": (lambda _, y: y.tolist() if y.shape[1] > 2 else -y, np.eye(3), np.eye(2)),
    "an attribute": (
        lambda x, o: np.unique(x) if o.exact else x + 1,
        *(types.SimpleNamespace(exact=exact) for exact in (True, False)),
    ),
    "a computed attribute": (lambda x, o: x * o.gain, Computed(), with_gain()),
    "a builtin": (lambda x, f: f(x), id, abs),
    "a function": (lambda x, f: f(x), lambda x: x.__abs__(), lambda x: -x),
    "a type": (lambda _, y: y[0] + 1, [X.astype("g")], [X]),
    "a subclass": (lambda _, y: y + 1, np.ma.array(X), X),
    "keys": (lambda x, table: x * len(table), {object(): 1}, {"a": 1}),
    "identity": (lambda x, y: np.unique(x) if x is not y else x + 1, X.copy(), X),
}


@pytest.mark.parametrize("name", REFUSED_THEN_COMPILED)
def test_a_refusal_is_kept_for_its_own_calls_alone(name, traces):
    function, refused, compiled = REFUSED_THEN_COMPILED[name]
    jitted = strictly(function)
    for _ in range(2):
        with pytest.raises(Refused):
            jitted(X, refused)
        assert_same(jitted(X, compiled), function(X, compiled))
    assert len(traces) == 2


def test_a_refusal_ends_with_its_cause(monkeypatch):
    settings = {"exact": True}

    def function(x):
        import colorsys

        return np.unique(x) if settings["exact"] else x * colorsys.ONE_THIRD

    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    jitted = lf.jit(function, backend="numpy")
    for cause in ("imports", "unique"):
        assert cause in jitted.explain(X)
        outcome(jitted, X)
    settings["exact"] = False
    assert "plain NumPy" not in jitted.explain(X)


def test_a_function_that_always_falls_back_is_seldom_traced(traces):
    jitted = lf.jit(
        lambda x, step: np.unique(x) + step if step else x + 1, backend="numpy", schedule=lf.verify
    )
    for step in range(1, 200):
        assert_same(outcome(jitted, X, step), X + step)
    assert len(traces) == 12
    for _ in range(2):
        assert_same(jitted(X, 0), X + 1)
    assert len(traces) == 13


@pytest.fixture
def traces(monkeypatch):
    calls, trace_call = [], kernels.trace_call

    def counted(*args, **options):
        calls.append(args)
        return trace_call(*args, **options)

    monkeypatch.setattr(kernels, "trace_call", counted)
    return calls
