"""Functions with loops and branches, each with the calls to make of it in turn."""

import itertools
import math

import numpy as np

SAMPLES = {}


def noise(*shape, dtype=np.float64):
    """Small multiples of a quarter, whose sums are exact."""
    return (np.random.default_rng(sum(shape)).integers(-12, 13, shape) / 4).astype(dtype)


def counts(*shape, below=5, dtype=np.int64):
    return np.random.default_rng(below).integers(0, below, shape).astype(dtype)


def called(*calls):
    def enter(function):
        SAMPLES[function.__name__] = function, [c if type(c) is tuple else (c,) for c in calls]
        return function

    return enter


VECTORS = [noise(n) for n in (9, 0, 1, 30)]
SINGLES = [x.astype(np.float32) for x in VECTORS]
STEPS = [(noise(12), n) for n in (7, 8, 0, 1, 9)]


@called(*VECTORS)
def recurrence(x):
    for i in range(1, len(x)):
        x[i] += 0.5 * x[i - 1]
    return x


@called(*VECTORS)
def variable_after_the_loop(x):
    for i in range(1, len(x)):
        if x[i - 1] > 0:
            x[i] += 0.5 * x[i - 1]
    return x[i] * i


@called(
    (noise(30), 0, 30, 3), (noise(30), 29, -1, -1), (noise(30), 28, 3, -4), (noise(30), 2, 40, 5)
)
def any_step(x, start, stop, step):
    carried = 0.0
    for i in range(start, stop, step):
        carried = 0.5 * carried + x[i]
        x[i] = carried
    return carried


@called(*SINGLES)
def total_changes_type(x):
    total = 0
    for i in range(len(x)):
        total = total / 2 + x[i] if x[i] > 0 else total - x[i]
    return total


@called((noise(30), 5.0), (noise(30), 1e9), (-abs(noise(30)) - 1, 2.0))
def continue_and_break(costs, budget):
    for i in range(len(costs)):
        if costs[i] < 0:
            continue
        budget -= costs[i]
        if budget < 0:
            break
        costs[i] = 0
    return i, budget


@called((noise(20), 19), (noise(20), 20), (noise(20), 5))
def index_error_halfway(x, count):
    for i in range(count):
        x[i] = x[i + 1] - x[i] if x[i + 1] > x[i] else 0.0


@called((noise(5), 15), (noise(5), 40), (noise(5), 18))
def factorial_outgrows_64_bits(x, terms):
    total, power, factorial = np.ones_like(x), np.ones_like(x), 1
    for k in range(1, terms):
        power = power * x
        factorial *= k
        total = total + power / factorial
    return total, factorial


@called((noise(20), 1.0), (noise(20), 99.0), (noise(0), 1.0))
def search_with_else(x, least):
    for i, value in enumerate(x, 1):
        if value > least:
            found = i
            break
    else:
        found = -1
    return found


@called((noise(6, 7), 2.5), (noise(6, 7), 99.0), (noise(5, 9), 2.0))
def return_from_two_loops(x, least):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] > least:
                return i, j
            x[i, j] = 0
    return None


@called(*SINGLES)
def best_and_its_place(x):
    best = -np.inf
    for i in range(len(x)):
        if x[i] > best:
            best, place = x[i], i
    return best, place


@called(*VECTORS)
def none_until_found(x):
    found = None
    for value in reversed(x):
        if found is None and value > 2:
            found = value
    return -1.0 if found is None else found * 2


@called(*STEPS)
def swapped_buffers(a, steps):
    b = np.zeros_like(a)
    for _ in range(steps):
        b[1:-1] = a[2:] + a[:-2]
        a, b = b, a
    return a, b.sum()


@called(*STEPS)
def rebound_array(u, steps):
    for _ in range(steps):
        u = np.roll(u, 1) - u
    return u


@called(*STEPS)
def rebound_and_written(u, steps):
    for k in range(steps):
        u[0] = k
        u = u[::-1] * 2
    return u


@called(*STEPS)
def two_arrays_in_turn(u, steps):
    before = u * 0
    for _ in range(steps):
        after = 2 * u - before
        after[0] = 1
        before, u = u, after
    return u + before


@called(*STEPS)
def two_names_for_one_array(u, steps):
    v = u
    for _ in range(steps):
        u = v = u + 1
    return u * v


@called(*STEPS)
def appended_and_stacked(u, steps):
    states, sums = [u], []
    for k in range(steps):
        states.append(states[-1] * 0.5 + k)
        sums.append(states[-1].sum())
    return np.stack(states, axis=1), np.array(sums), sums, len(states)


@called(*STEPS)
def state_in_a_dictionary(u, steps):
    state = {"u": u, "count": 0}

    def advance():
        state["u"] = state["u"] + state["count"]
        state["count"] += 2

    for _ in range(steps):
        advance()
    return state["u"] * 1, state["count"]


@called(*STEPS)
def nonlocal_of_a_helper(u, steps):
    calls = 0

    def count():
        nonlocal calls
        calls += 1

    for k in range(steps):
        if u[k] > 0:
            count()
    return calls


@called((np.tril(counts(8, 8, below=3) * 1.0, -1) + np.eye(8), noise(8)))
def triangular_solve(low, b):
    x = np.empty_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - low[i, :i] @ x[:i]) / low[i, i]
    return x


@called((np.array([0, 2, 2, 5, 9, 9, 12]), counts(12), noise(12), noise(5)))
def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y


@called(*VECTORS)
def windows_past_both_ends(x):
    y = np.zeros_like(x)
    for i in range(len(x)):
        y[i] = (
            x[i - 2 : i + 3].sum() + x[max(i - 2, 0) : i + 1].max() + x[i - 3 + min(3, len(x)) - 1]
        )
    return y


@called(*VECTORS)
def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key


@called((noise(9) + 4, 1e-6), (noise(20) + 5, 1e-9), (noise(9) + 4, np.inf))
def newton(a, tolerance):
    x, change, steps = a, np.inf, 0
    while change > tolerance:
        step = (x * x - a) / (2 * x)
        x = x - step
        change, steps = np.abs(step).max(), steps + 1
    return x, steps


@called(counts(9, below=50) + 1, counts(20, below=99) + 1)
def collatz(starts):
    lengths = np.zeros(len(starts), np.int32)
    for i, start in enumerate(starts):
        n = int(start)
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            lengths[i] += 1
    return lengths


@called(counts(30, below=256, dtype=np.uint8))
def checksum(data):
    crc = 0xFFFF
    for byte in data:
        for _ in range(8):
            crc = (crc >> 1) ^ 0x8408 if (crc & 1) ^ (byte & 1) else crc >> 1
            byte >>= 1
    return ~crc & 0xFFFF


@called((noise(30), 4), (noise(40), 7), (noise(30) * 9, 4))
def histogram(x, bins):
    found = np.zeros(bins, np.int64)
    for value in x:
        found[min(math.floor(abs(value)), bins)] += 1
    return found


@called((noise(9), noise(7)), (noise(5), noise(11)))
def zipped(a, b):
    total = 0.0
    for k, (x, y) in enumerate(zip(a, b[::-1], strict=False)):
        total += float(x) * y - math.sqrt(k)
    return total


@called(noise(5, 6), noise(3, 7))
def every_index(x):
    for i, j in np.ndindex(x.shape):
        x[i, j] += x[i - 1, j - 1]
    for i, j in itertools.product(range(1, len(x)), range(5)):
        if 1 < i + j <= 4 or not x[i, j]:
            x[i, j] = i / (j + 1)


@called(noise(9) + 4, noise(9))
def raises_halfway(x):
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError(f"{x[i]} is negative")
        assert x[i] < 100
        x[i] = math.sqrt(x[i])


@called(noise(9) + 4, noise(30))
def division_by_zero_halfway(x):
    for i in range(len(x)):
        x[i] = 1 / float(x[i])


def clamped(value, low):
    if value < low:
        return low
    if value > 2:
        return 2
    return value


@called(*SINGLES)
def helper_with_returns(x):
    for i in range(len(x)):
        x[i] = clamped(x[i], -1.5) * 3


@called(noise(9), -noise(9))
def branch_on_a_sum(x):
    y = x
    if x.sum() > 0:
        y = x * 2
    y += 1
    return y


@called(*VECTORS)
def read_before_its_first_assignment(x):
    for i in range(len(x)):
        if i > 0:
            x[i - 1] = x[i] - previous  # noqa: F821
        previous = x[i] * 2  # noqa: F841


@called((noise(9), [0.5, 2.0, -1.0] * 7), (noise(9), [0.25, 1.0, -1.0] * 7))
def tables_of_numbers(x, weights):
    for weight in weights:
        x = x * weight + 1
    for i in range(len(x)):
        x[i] *= weights[i] * (1, 2, 3)[i % 3]
    return x


@called((noise(6), [noise(6), noise(6) + 1, noise(6) * 2, noise(6) - 1, noise(6)]))
def loop_that_python_must_run(x, layers):
    for i in range(len(layers)):
        x = x + layers[i]
        if x.sum() > 9:
            break
    return x


@called(*VECTORS)
def builtins_of_an_array(x):
    return sum(x), max(x), any(x > 2), min(x[0], 0), round(x[0] * 3), bool(x[0])


@called(counts(9, below=200), counts(9, below=100))
def narrow_store(x):
    y = np.zeros(len(x), np.int8)
    for i in range(len(x)):
        y[i] = x[i] + i
    return y


@called((noise(3, 9), 0), (noise(3, 9), 1), (noise(3, 9), 5), (noise(3, 9), 9), (noise(3, 9), -2))
def integer_argument(cache, place):
    cache[:, place] = 0.5**place
    return cache[:, : place + 1].sum(axis=1)


@called(*VECTORS)
def comprehensions(x):
    n = len(x)
    steps = np.array([x[i] - x[i - 1] for i in range(n)])
    dot = sum(x[i] * x[n - 1 - i] for i in range(n) if i % 3)
    return steps, dot, any(v > 2.5 for v in x), all(v > -2.5 for v in x), max(v * v for v in x)


@called(noise(9) + 4)
def walrus(x):
    while (peak := x.max()) > 1:
        x /= 2
    return peak


@called(counts(6, 6, below=9) * 1.0)
def pivoting(a):
    for k in range(len(a) - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
        a[k + 1 :, k:] -= np.outer(a[k + 1 :, k] / a[k, k], a[k, k:])


@called(noise(9), -noise(9))
def function_chosen_by_a_branch(x):
    if x.sum() > 0:
        from numpy import floor as whole
    else:
        from numpy import ceil as whole
    return whole(x)


@called(noise(9), -noise(9))
def deleted_twice(x):
    y = 1
    if x[0] > 0:
        del y
    del y


@called(noise(9), -noise(9))
def truth_as_an_index(x):
    for i in range(len(x)):
        x[i] = round(x[i] / 3, 2) + (1.0, 2.0)[i > 3]
    return max(x[i] for i in range(4) if x[i] > 1.5)


@called(noise(9))
def counts_past_the_last_exact_float(x):
    k, equal = 2**53, 0
    for _ in x:
        k += 1
        equal += k == 2.0**53
    return equal


@called((noise(9), counts(9)), (noise(9), counts(9) + 10**11))
def endless_after_a_failed_check(x, repeats):
    for k in range(len(x)):
        assert repeats[k] < 100
        for _ in range(repeats[k]):
            x[k] = x[k] * 0.5 + 1
    for _ in range(repeats[0]):
        x[0] = x[0] * 0.5 + 1


@called(noise(9), -abs(noise(30)), -abs(SINGLES[0]))
def appended_in_some_steps(x):
    places = []
    for i in range(len(x)):
        places.append(i)
        if x[i] > 2.8:
            break
        for j in range(i if x[i] > 0 else 0):
            places.append(-j)
    positive = [v for v in x if v > 0]
    return places, np.array(positive), max(positive) if positive else None


@called(np.array([9]), np.array([0]), np.array([70_000]))
def appended_in_a_while(ends):
    history = [0]
    while history[-1] < ends[0]:
        history.append(history[-1] + 1)
    return np.array(history), len(history)


@called(*VECTORS)
def comprehension_in_a_loop(x):
    for i in range(len(x)):
        x[i] = sum(x[j] for j in range(i)) / 4 + np.array([v for v in x[:i] if v > 0]).size


@called(noise(9), -abs(noise(30)))
def results_of_a_computed_length(x):
    kept, count = np.zeros((len(x), 3)), 0
    for value in x:
        if value > 0:
            kept[count] = value
            count += 1
    return kept[:count], kept[:count].T + 1, x[count::-1]


@called(*VECTORS)
def lists_of_lists(x):
    pairs = []
    for i, value in enumerate(x):
        pairs.append((i, value))
    return np.array(pairs), np.array([[a * b for b in x] for a in x])


@called(*VECTORS)
def builtins_of_a_list(x):
    doubled, total = [2 * v for v in x], 0
    for value in doubled:
        total = total / 2 + value
    return total, sum(doubled), max(doubled), all([v < 2.5 for v in x])  # noqa: C419


@called(*VECTORS)
def members_and_nans(x):
    for i in range(len(x)):

        def is_chosen(k):
            return k in range(20, 2, -3) or k in {1, 7} or k in (0, len(x) - 1)

        if is_chosen(i):
            x[i] = np.nan


@called(noise(9), noise(200))
def list_of_a_narrow_type(x):
    return np.array([2 * i for i in range(len(x))], np.uint8)


@called(*VECTORS)
def grown_lists_as_arrays(x):
    halves = [v / 2 for v in x]
    return halves - np.max(halves), np.abs(halves), np.argsort(halves), np.dot(halves, x)


@called(*VECTORS)
def a_grown_list_backwards(x):
    trail = [x[0]]
    for value in x:
        trail.append(trail[-1] / 2 + value)
    return trail[::-1], np.array(trail[::-1]), trail, [x[0], 1.0] - x[-1]


@called(counts(12, 12, below=9) + 99 * np.eye(12), counts(20, 20, below=9) + 99 * np.eye(20))
def elimination(a):
    for i in range(len(a) - 1):
        a[i + 1 :, i] /= a[i, i]
        a[i + 1 :, i + 1 :] -= np.outer(a[i + 1 :, i], a[i, i + 1 :])


@called(noise(9), noise(9, dtype=np.float32))
def truncation_that_only_doubles_have(x):
    for i in range(len(x)):
        x[i] = math.trunc(x[i])


@called(*VECTORS)
def a_carried_python_number_times_an_element(x):
    gain = 1
    for value in x:
        gain = gain * value / 4 + 1
    return gain


@called(noise(30, 7), noise(20, 9), noise(0, 9), noise(1, 5))
def arrays_appended_at_every_index(a):
    rows = []
    for i, j in np.ndindex(a.shape):
        rows.append(a[i] * j)
    return np.array(rows)


def _weight(place):
    return (1.0, 2.0, 4.0, 8.0)[place % 4]


def _is_marked(place):
    return place in (1, 5, 7)


def _through(function, value):
    return np.abs(function(value))


@called(*VECTORS)
def helpers_with_no_branch_of_their_own(x):
    for i in range(len(x)):
        x[i] = x[i] * _weight(i) + _is_marked(i) + _through(math.floor, x[i])


@called(*((np.full(9, -1), k) for k in (2, 3, 0, 12)))
def a_power_whose_exponent_is_negative_only_in_the_other_arm(out, k):
    for i in range(len(out)):
        out[i] = 2 ** (i - k) if i >= k else 0


@called(counts(9) - 2, counts(30))
def powers_of_data_under_a_test_and_under_none(x):
    guarded = total = 0
    for each in x:
        j = int(each)
        guarded += j >= 0 and (-3) ** j
        total += 2 ** (j + 1)
    return guarded, total
