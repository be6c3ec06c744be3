"""Functions that change objects, lists and dictionaries leave them as Python would."""

import abc
import copy
import dataclasses
import functools
import warnings
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import CountingSchedule


def noise(size=40, seed=0):
    return np.random.default_rng(seed).integers(-9, 10, size).astype(float)


def picture(root):
    """All that can be reached, with what is one object and what shares memory."""
    places, arrays = {}, []

    def drawn(value):
        if isinstance(value, np.generic | int | float | str | type(None) | frozenset):
            return type(value), value
        if isinstance(value, Exception):
            return type(value)
        if type(value) is not tuple and id(value) in places:
            return "again", places[id(value)]
        places[id(value)] = len(places)
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return value.dtype, value.shape, value.tolist()
        if isinstance(value, dict):
            return [(key, drawn(item)) for key, item in value.items()]
        if isinstance(value, tuple | list | set):
            return type(value), [drawn(item) for item in value]
        names = [*getattr(value, "__slots__", ()), *getattr(value, "__dict__", ())]
        return type(value), [(name, drawn(getattr(value, name, "unset"))) for name in names]

    return drawn(root), [np.shares_memory(a, b) for a, b in combinations(arrays, 2)]


def outcome(function, args):
    try:
        return function(*args)
    except (IndexError, ZeroDivisionError, AttributeError, np.linalg.LinAlgError) as error:
        return error


def agree(function, *calls, repeats=3, compiles=True):
    """Each set of arguments is passed again and again. Gives the number of compilations."""
    counter = CountingSchedule()
    jitted = lf.jit(function, schedule=counter)
    with warnings.catch_warnings():
        warnings.simplefilter("error" if compiles else "ignore", lf.FallbackWarning)
        for args in calls:
            ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
            for _ in range(repeats):
                got, wanted = outcome(jitted, ours), outcome(function, theirs)
                assert picture((got, ours)) == picture((wanted, theirs))
    return counter.count


class Box:
    def __init__(self, **values):
        vars(self).update(values)


def test_attributes_keep_their_identity():
    def forward(self, x):
        self.x, self.y = x, x * 2
        self.head, self.tail, self.both = x[:3], self.y[1:], [self.y, self]
        self.mean = 0.5 * self.mean + self.y.max()
        self.a, self.b = self.b, self.a
        return self.y

    agree(forward, (Box(mean=0.0, a=noise(), b=noise(seed=1)), noise()))


@pytest.mark.parametrize("start", [0, 0.0, np.float32(0), np.int64(0)])
def test_a_counter_needs_one_kernel(start):
    def step(self, x):
        self.n += 1
        return x * self.n

    assert agree(step, (Box(n=start), noise()), repeats=12) == 1


def test_captured_state_needs_one_kernel():
    state, counter = Box(time=0.0, total=np.zeros(40), log=[], table={"n": 0}), CountingSchedule()

    @lf.jit(schedule=counter, strict=True)
    def step(x):
        state.time += 0.5
        total = state.total
        total += x * state.time
        state.log.append(total.sum())
        state.table["n"] += 1

    for _ in range(8):
        step(np.ones(40))
    assert (state.time, state.table, counter.count) == (4.0, {"n": 8}, 1)
    assert state.log == [10 * k * (k + 1) for k in range(1, 9)] and (state.total == 18).all()


def test_a_write_is_seen_through_another_path():
    def by_attribute(a, b, x):
        a.gain = x.max()
        return x * b.gain

    def by_item(a, b, x):
        a[0] = x.max()
        return x * b[0]

    def undone(a, b, x):
        old, a[0] = a[0], 7
        y, a[0] = x * b[0], old
        return y

    one, other, x = Box(gain=2.0), Box(gain=2.0), noise()
    twin = Box()
    twin.__dict__ = vars(one)
    apart_first = [(one, other, x), (one, one, x), (other, one, x)]
    agree(by_attribute, *apart_first)
    agree(by_attribute, *apart_first[1:])
    jitted = lf.jit(by_attribute)
    for second, gain in ((other, 2.0), (twin, x.max())):
        assert (jitted(one, second, x) == x * gain).all()
        one.gain = 2.0
    for function in (by_item, undone):
        for first, second in (([2], [2]), ({0: 2}, {0: 2})):
            agree(function, (first, second, x), (first, first, x), (first, second, x))


def test_an_object_and_its_own_dictionary():
    def read(box, table, x):
        box.gain = 5.0
        return x * table["gain"]

    box, x, jitted = Box(gain=2.0), noise(), lf.jit(read)
    assert (jitted(box, {"gain": 2.0}, x) == x * 2).all()
    box.gain = 2.0
    assert (jitted(box, vars(box), x) == x * 5).all()


def test_lists_and_dictionaries():
    def change(items, table, x):
        items[0], items[1] = items[1], x + items[0]
        items.insert(0, items.pop())
        table["last"] = table.pop("last") + x.sum()
        table.setdefault((1, 2), []).append(x)
        return items

    agree(change, ([1.0, 2.0, 3.0], {"last": 0.0, "other": None}, noise()), repeats=4)


@pytest.mark.parametrize("length", [0, 3, 6000])
def test_a_growing_list_needs_few_kernels(length):
    def record(self, x):
        y = x * len(self.history) + (self.history[-1] if self.history else 1.0)
        self.history.append(y.max() % 7)
        self.history += [x.min()]
        return y, self.history[-2:]

    assert agree(record, (Box(history=[1.0] * length), noise()), repeats=12) <= 2


def test_a_growing_list_that_is_read_whole_stops_compiling():
    def record(self, x):
        self.history.append(x.sum())
        return x + sum(self.history)

    assert agree(record, (Box(history=[]), noise()), repeats=8, compiles=False) == 1


def test_an_error_leaves_the_effects_before_it():
    def pick(self, x, places):
        self.before = x + 1
        self.total += 1
        self.log.append(1)
        y = x[places]
        self.log.append(2)
        self.after = y
        return y

    box = Box(total=np.zeros(3), log=[])
    agree(pick, *[(box, noise(), np.array([1, last])) for last in (2, 99, 3)])


def test_an_error_leaves_a_change_that_would_have_been_undone():
    def pick(self, x, places):
        old, self.mode = self.mode, "busy"
        y = x[places]
        self.mode = old
        return y

    agree(pick, *[(Box(mode="idle"), noise(), np.array([1, last])) for last in (2, 99)])


def test_a_doubt_repeats_no_effect():
    def divide(self, x):
        self.calls += 1
        self.ratio = 1 / int(x[0])
        self.done = True

    agree(divide, *[(Box(calls=0), np.array([first, 1.0])) for first in (2.0, 0.0, 4.0)])


def test_attributes_are_carried_by_a_captured_loop():
    def advance(self, steps):
        for _ in range(steps):
            self.u = np.roll(self.u, 1) + self.time
            self.time += 0.5
            self.counts["steps"] += 1
            if self.u[0] > self.best:
                self.best, self.when = self.u[0], self.time

    box = Box(u=noise(), time=0.0, best=np.float64(500), counts={"steps": 0})
    agree(advance, (box, 20_000), (box, 0), (box, 7), repeats=2)


def test_a_loop_reads_again_an_element_that_it_writes():
    def drain(self):
        total = float(self.u[0])
        for _ in range(len(self.u)):
            total += float(self.u[0])
            self.u[0] += 1
        return total

    agree(drain, (Box(u=noise(20_000)),))


def test_a_list_that_depends_on_the_path():
    def replace(self, x):
        for _ in range(30):
            if x[0] > x[1]:
                self.pair = [2, x.sum()]

    def reverse(self, x):
        if x[0] > x[2]:
            self.pair[0] = 0
            self.pair = [x[3], 5]
        self.pair.reverse()

    for function in (replace, reverse):
        agree(function, *[(Box(pair=[1.0, 2.0]), x) for x in (noise(), -noise())])


def test_an_attribute_set_on_one_path_only():
    class Meter:
        peak = -1.0

    def note(self, x):
        before = self.peak
        if x.max() > 5:
            self.peak = x.max()
        return before, self.peak

    def ask(self, x):
        if x.max() > 5:
            self.seen = True
        return x + hasattr(self, "seen")

    calls = [(Meter(), noise()), (Meter(), np.zeros(40))]
    agree(note, *calls)
    agree(ask, *calls, compiles=False)


def test_setters_and_slots():
    class Scaled:
        __slots__ = ("_value", "copy")

        @property
        def value(self):
            return self._value

        @value.setter
        def value(self, x):
            self._value = x * 2

    class Counted:
        def __setattr__(self, name, value):
            super().__setattr__("stores", getattr(self, "stores", 0) + 1)
            object.__setattr__(self, name, value)

    def assign(self, x):
        self.value = x + 1
        self.copy = self.value

    agree(assign, (Scaled(), noise()), (Counted(), noise()))


def test_a_property_added_later_is_noticed():
    class Plain:
        pass

    def assign(self, x):
        self.value = x
        return self.value + 1

    jitted, x = lf.jit(assign, strict=True), noise()
    assert (jitted(Plain(), x) == x + 1).all()
    Plain.value = property(lambda self: 2.0, lambda self, x: None)
    assert jitted(Plain(), x) == 3.0


class Layer(abc.ABC):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    @abc.abstractmethod
    def __call__(self, x):
        self.x = x
        return x * self.gain

    @classmethod
    def offset(cls):
        return cls.shift


class Shifted(Layer):
    shift = 2.0

    def __call__(self, x):
        return super().__call__(x) + self.__class__.shift if self.gain else super().__call__(-x)

    @classmethod
    def offset(cls):
        return super().offset() + 1


class Doubled(Layer):
    def __call__(self, x):
        return 2 * super(Doubled, self).__call__(x)  # noqa: UP008


class Both(Shifted, Doubled):
    shift = 5.0


def test_super_follows_the_order_of_the_instance():
    def run(layer, x):
        return layer(x) + layer.offset() + isinstance(layer, Layer)

    agree(run, *[(layer, noise()) for layer in (Shifted(3.0), Both(3.0), Both(0.0))])


@dataclasses.dataclass(frozen=True)
class Point:
    x: np.ndarray
    y: np.ndarray
    notes: list = dataclasses.field(default_factory=list)

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)


def test_instances_built_in_the_function():
    def build(point, x):
        layer, space = Both(3.0), SimpleNamespace(x=x[1:])
        space.itself = space
        return layer(x), layer, space, dataclasses.replace(point + Point(x, x), y=x)

    agree(build, (Point(noise(), noise(seed=1)), noise()))


def test_an_instance_that_is_not_kept_costs_no_result():
    program = lf.trace(lambda x: Both(2.0)(x + 1), noise()).unwrap()
    assert [param.mode for param in program.params] == ["in", "out"]


def test_instances_in_a_captured_loop():
    def run(x, steps):
        kept = Shifted(1.0)
        kept.x = x
        for _ in range(steps):
            kept.x = Shifted(-1.0)(kept.x)
        return kept

    agree(run, (noise(), 20_001))


def test_a_cached_property_is_computed_once():
    class Grid(Box):
        @functools.cached_property
        def weights(self):
            return self.points * 2

    def weigh(grid, x):
        grid.points += 1
        grid.weights[0] += 1
        return x * grid.weights

    agree(weigh, (Grid(points=noise()), noise()), (Grid(points=noise(seed=2)), noise()))


def test_a_cached_function_gives_what_its_cache_holds():
    settings = {"gain": 1.0}

    @functools.lru_cache
    def window(n, dtype=np.float64):
        return np.arange(n, dtype=dtype) * settings["gain"] * fibonacci(20)

    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    jitted, x = lf.jit(lambda x: (x * window(len(x)), window(len(x))), strict=True), noise()
    for change in (window(40).sort, lambda: settings.update(gain=2.0), window.cache_clear):
        change()
        product, used = jitted(x)
        assert used is window(40) and (product == x * used).all()


def test_a_cached_function_with_an_effect_runs_in_its_turn(capsys):
    @functools.cache
    def loud(n):
        print("second")
        return n

    def run(x):
        return x * loud(3)

    with warnings.catch_warnings(action="ignore"):
        lf.jit(run).explain(noise())
        print("first")
        lf.jit(run)(noise())
    assert capsys.readouterr().out == "first\nsecond\n"


def test_sets():
    def weigh(x, kinds):
        for kind in kinds:
            x = x * 2 + kind
        return x + (64 in kinds) + len(kinds | {1})

    def remember(x, kinds):
        kinds.add(len(kinds))
        return x + 1

    thinned = set(range(100))
    thinned -= set(range(100)) - {3, 64, 33}
    jitted, x = lf.jit(weigh, strict=True), noise()
    for kinds in (thinned, {3, 64, 33}, {3.0, 64, 33}, frozenset([8]), set()):
        assert (jitted(x, kinds) == weigh(x, kinds)).all()
    agree(remember, (x, {0}), compiles=False)


def test_callable():
    def apply(x, given):
        return x + callable(given), callable(x), {(0, 1): callable(np.sin)}

    agree(apply, *[(noise(), given) for given in (1.0, Box(), Shifted(1.0), None)])


def test_a_refusal_changes_nothing():
    def run(self, x):
        self.n += 1
        self.log.append(x)
        self.total += x
        return np.unique(x)

    box = Box(n=0, log=[], total=np.zeros(40))
    assert "unique" in lf.jit(run).explain(box, noise())
    assert (box.n, box.log, box.total.any()) == (0, [], False)
    agree(run, (box, noise()), compiles=False)


def test_an_error_is_not_chained_to_the_kernels():
    def run(x, places, log):
        log.append(1)
        return (x + 1)[places]

    with pytest.raises(IndexError) as raised:
        lf.jit(run, strict=True)(noise(), np.array([99]), log := [])
    assert (log, raised.value.__context__) == ([1], None)


def test_strict_keeps_the_changes_before_an_error():
    def run(x, log, table):
        log.append(1)
        table["x"] = x[0] = 3
        return x + x[:5]

    x, log, table = noise(), [], {}
    with pytest.raises(ValueError, match="broadcast"):
        lf.jit(run, strict=True)(x, log, table)
    assert (x[0], log, table) == (3, [1], {"x": 3})


GAIN = 1.0


def test_a_dictionary_may_turn_out_to_hold_variables(monkeypatch):
    def run(box, table):
        table["GAIN"] = table["GAIN"] + 1
        return box.x * box.GAIN * GAIN

    jitted, box = lf.jit(run), Box(x=noise(), GAIN=1.0)
    monkeypatch.setitem(globals(), "GAIN", 1.0)
    jitted(box, dict(vars(box)))
    with warnings.catch_warnings(action="ignore"):
        assert (jitted(box, vars(box)) == box.x * 2).all()
        assert (jitted(box, globals()) == box.x * 4).all()


def test_a_change_that_is_undone_is_seen_under_another_name():
    def by_item(box, table):
        old = table["x"]
        table["x"] = old + 1
        seen, table["x"] = box.x * 2, old
        return seen

    def by_attribute(box, table):
        old = box.x
        box.x = old + 1
        seen, box.x = table["x"] * 2, old
        return seen

    box = Box(x=noise())
    for run in (by_item, by_attribute):
        with warnings.catch_warnings(action="ignore"):
            assert (lf.jit(run)(box, vars(box)) == run(box, vars(box))).all()
