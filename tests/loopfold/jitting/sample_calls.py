"""A few calls of each name in docs/numpy-coverage.md. Each takes two arrays of shape (n, 3, 4)."""

import numpy as np

ROWS = np.array([[0, 1, 0], [1, 0, 1]])
SAMPLES = {}


def sample(names, call):
    """`call(f, x, y)`, where `f` is one of the names. Those of methods start with a dot."""
    for name in names.split():
        SAMPLES.setdefault(name, []).append(call)


def whole(x):
    return (x * 3).astype(int)


def square(x):
    return x[:, :, :3]


def positive_definite(x):
    matrices = np.zeros_like(square(x))
    matrices[...] = np.eye(3) * 9 + 1
    return matrices


for ufunc in {x for x in vars(np).values() if type(x) is np.ufunc and not x.signature}:
    if not any(loop.startswith("d" * ufunc.nin) for loop in ufunc.types):
        sample(ufunc.__name__, lambda f, x, y, n=ufunc.nin: f(*[whole(x), whole(y)][:n]))
    else:
        sample(ufunc.__name__, lambda f, x, y, n=ufunc.nin: f(*[x, y][:n]))
SAMPLES["ldexp"] = [lambda f, x, y: f(x, whole(y))]
sample("add", lambda f, x, y: (f(x, y[0]), f(x[:, :1], y[:1]), f.outer(x[0], y[:, 0])))
sample("add", lambda f, x, y: (f.reduce(x, 1), f.accumulate(x, 1), f.reduceat(x, [0, 2], 2)))
sample("add", lambda f, x, y: f(x, 1, out=np.zeros_like(y), where=y > 1))
sample("matmul linalg.matmul", lambda f, x, y: (f(x, y.mT), f(x[0].T, y[0]), f(x, y[0, 0])))
sample("matmul", lambda f, x, y: f(x[:, :, None] * y[..., None], y[..., None]))
sample("matvec", lambda f, x, y: f(x, y[:, 0]))
sample("vecmat", lambda f, x, y: f(x[..., 0], y))
sample("vecdot linalg.vecdot vdot inner kron append isin polyadd polysub", lambda f, x, y: f(x, y))
sample("isclose broadcast_arrays", lambda f, x, y: (f(x, y), f(x, y[0])[0]))
sample("dot .dot", lambda f, x, y: (f(x[0].T, y[0]), f(x, y[0].T)))

sample(
    """array asanyarray asarray ascontiguousarray asfortranarray ones_like zeros_like iscomplexobj
    isrealobj matrix_transpose ndim result_type shape size linalg.matrix_transpose atleast_1d
    atleast_2d atleast_3d copy flip fliplr flipud nan_to_num permute_dims ravel real round around
    squeeze transpose tril triu diff diagonal angle argsort sort sort_complex ediff1d fix gradient
    i0 imag iscomplex isneginf isposinf isreal rot90 sinc trace trapezoid unstack unwrap diagflat
    lexsort linalg.diagonal linalg.trace linalg.matrix_norm linalg.matrix_rank linalg.pinv
    linalg.qr linalg.svd linalg.svdvals fft.fft fft.fft2 fft.fftn fft.fftshift fft.hfft fft.ifft
    fft.ifft2 fft.ifftn fft.ifftshift fft.ihfft fft.irfft fft.irfft2 fft.irfftn fft.rfft fft.rfft2
    fft.rfftn .conj .conjugate .flatten .copy .diagonal .ravel .round .squeeze .transpose .argsort
    .trace .T .mT .real .imag .dtype .itemsize .nbytes .ndim .shape .size .device""",
    lambda f, x, y: f(x),
)
REDUCTIONS = """all amax amin any argmax argmin count_nonzero max mean min nanargmax nanargmin
    nanmax nanmean nanmin nanprod nanstd nansum nanvar prod ptp std sum var linalg.norm average
    median nanmedian linalg.vector_norm .all .any .argmax .argmin .max .mean .min .prod .std .sum
    .var"""
sample(REDUCTIONS, lambda f, x, y: (f(x, axis=1), f(x, axis=0, keepdims=True)))
sample(
    "count_nonzero nansum nanmean nanvar",
    lambda f, x, y: f(np.broadcast_to((x + 1)[:, :1], x.shape), axis=0),
)
sample("sum mean var any", lambda f, x, y: f(x, axis=1, where=y > 0.5))
sample(
    """cumsum cumprod cumulative_prod cumulative_sum nancumprod nancumsum sort argsort flip
    expand_dims .cumsum .cumprod""",
    lambda f, x, y: (f(x, axis=0), f(x, axis=2)),
)
sample(
    "array asarray copy ones_like ravel .copy .flatten .ravel",
    lambda f, x, y: [f(x, order=order) for order in "CFA"],
)
sample("ravel .ravel .flatten", lambda f, x, y: f((x + 1)[::-1, :, ::2], order="K"))
sample("array asarray", lambda f, x, y: (f([x, y]), f([x[0], y[0]], order="F"), f(x, "f4")))
sample(".view", lambda f, x, y: (f(x), f((x * 1j).copy(), (x * 1.0).dtype) + 1))
sample("astype .astype", lambda f, x, y: (f(x, "f4"), f(x, "f8", copy=False), f(x, complex)))
sample(".astype", lambda f, x, y: [f(x, "f8", order, copy=False) for order in "CFA"])
sample("reshape .reshape", lambda f, x, y: (f(x, -1), f(x, (-1, 4)), f(x, (-1, 3, 2, 2))))
sample("reshape", lambda f, x, y: (f(x, (-1, 4), order="F"), f(x, (-1, 4), order="A")))
sample("arange", lambda f, x, y: f(len(x)))
sample("eye identity", lambda f, x, y: f(len(x)))
sample("bincount", lambda f, x, y: f(whole(x[0, 0]), y[0, 0], 9))
sample("ix_", lambda f, x, y: f(whole(x[0, 0]), whole(y)[:, 0, 0]))
sample(".item", lambda f, x, y: f(x[:1, :1, :1]))
sample("tile", lambda f, x, y: (f(x, (2, 1, 1, 3)), f(x[:, :1], (6, 1))))
sample("zeros ones", lambda f, x, y: (f(x.shape), f(x.shape, order="F")))
sample("empty", lambda f, x, y: np.add(x, y, out=f(x.shape, order="F")))
sample("empty_like", lambda f, x, y: np.add(x, y, out=f(x)))
sample("zeros_like", lambda f, x, y: (f(x, shape=(2, 2, 2)), f(x, shape=(2, 3))))
sample("full", lambda f, x, y: f(x.shape, y))
sample("full_like", lambda f, x, y: f(x, y))
sample("broadcast_to", lambda f, x, y: (f(x, (2, *x.shape)), f(y[:, :1] + 1, x.shape)))
sample("copyto", lambda f, x, y: (f(z := x.copy("K"), y), z))
sample("fill_diagonal", lambda f, x, y: (f(z := x[0].copy("K"), 1), z))
sample(".fill", lambda f, x, y: (f(z := x.copy("K"), 1), z))
sample(".sort", lambda f, x, y: (f(z := x.copy("K"), 1), z))
sample("round around .round", lambda f, x, y: (f(x, 1), f(x, -1), f(whole(x))))
sample("nan_to_num", lambda f, x, y: f(np.broadcast_to(whole(x[:, :1]), x.shape)))
sample("clip .clip", lambda f, x, y: (f(x, 0.7, 1), f(x, y, None), f(x, y[0], 1)))
sample("where", lambda f, x, y: (f(x > 1, y, 0), f(x[0] > 1, x, y)))
sample(
    "concat concatenate stack hstack vstack dstack column_stack",
    lambda f, x, y: (f([x, y]), f([x[0], y[0]]), f([x[:, 0, 0], y[:, 0, 0]])),
)
sample("concatenate stack", lambda f, x, y: (f([x, y], 2), f([x[:, :1], y[:, :1]], 1)))
sample("split array_split", lambda f, x, y: (f(x, 2, 2), f(x + 1, [1], 1)))
sample("hsplit vsplit dsplit", lambda f, x, y: f(x, [1]))
sample("moveaxis swapaxes rollaxis .swapaxes", lambda f, x, y: (f(x, 2, 0), f(x + 1, 1, 0)))
sample("squeeze flip diagonal rot90", lambda f, x, y: f(x[:, :2] + 1))
sample("squeeze", lambda f, x, y: f(x[:, :1]))
sample("pad", lambda f, x, y: (f(x, 1), f(x[:, 0], 1), f(x, ((0, 0), (1, 1), (1, 0)), "edge")))
sample("roll", lambda f, x, y: (f(x, 1), f(x, 1, 1), f(x, (1, 2), (1, 2))))
sample("take .take", lambda f, x, y: (f(x, [0, 2], 1), f(x, ROWS.T, 2), f(x, 1, 1), f(x, ROWS)))
sample("take_along_axis", lambda f, x, y: f(x, y.argsort(1), 1))
sample("outer", lambda f, x, y: f(x, y[0]))
sample("linalg.outer convolve correlate meshgrid", lambda f, x, y: f(x[0, 0], y[0, :, 0]))
sample("histogram2d", lambda f, x, y: f(x[0, 0], y[0, 0], 2))
sample("partition argpartition .argpartition tile resize", lambda f, x, y: f(x, 2))
sample("repeat delete .repeat", lambda f, x, y: f(x, 2, 1))
sample("insert", lambda f, x, y: f(x, 1, 5.0, 1))
sample("choose", lambda f, x, y: f(whole(x) % 2, [x, y]))
sample("select", lambda f, x, y: f([x > 1], [y]))
sample("corrcoef cov diag", lambda f, x, y: f(x[0]))
sample("vander diag", lambda f, x, y: f(x[0, 0]))
sample("cross linalg.cross", lambda f, x, y: f(square(x), square(y)))
sample("digitize", lambda f, x, y: f(x, np.array([0.7, 1.2])))
sample("searchsorted .searchsorted", lambda f, x, y: f(np.sort(y[0, 0]), x))
sample("einsum", lambda f, x, y: (f("ijk,ijk->ik", x, y), f("ijk,ilk->ilj", x, y)))
sample("einsum", lambda f, x, y: (f("ijk->kij", x), f("ijj->ij", square(x))))
sample("geomspace linspace logspace", lambda f, x, y: (f(x, y, 3), f(x, y, 3, axis=1)))
sample("histogram histogram_bin_edges", lambda f, x, y: f(x, 3))
sample("interp", lambda f, x, y: f(x, [0, 1, 2], [3, 1, 2]))
sample("percentile quantile nanpercentile nanquantile", lambda f, x, y: f(x, [0.2, 0.5], 1))
sample("packbits unpackbits", lambda f, x, y: f(x.astype("u1"), 1))
sample("polyval", lambda f, x, y: f([1, 2, 3], x))
sample("ravel_multi_index", lambda f, x, y: f((whole(x), whole(y)), (9, 9)))
sample("unravel_index", lambda f, x, y: f(whole(x), (3, 3)))
sample("tensordot linalg.tensordot", lambda f, x, y: f(x, y[0]))
sample("linalg.multi_dot", lambda f, x, y: f([x[0], y[0].T, x[0]]))
sample(
    """linalg.cholesky linalg.cond linalg.det linalg.eigh linalg.eigvalsh linalg.inv
    linalg.slogdet""",
    lambda f, x, y: f(positive_definite(x)),
)
sample("linalg.matrix_power", lambda f, x, y: (f(square(x), 2), f(square(y), 1)))
sample("linalg.solve", lambda f, x, y: f(positive_definite(x), y))
sample("linalg.tensorinv", lambda f, x, y: f(positive_definite(x)[0], 1))
sample("linalg.tensorsolve", lambda f, x, y: f(positive_definite(x)[0], y[0, :, 0]))

INDEXING = {
    "columns": lambda x, y: (x[:, [0, 2]], x[..., [0, 2]], x[[0, 0]], x[:, 0][:, [1, 2]]),
    "tables": lambda x, y: (x[:, ROWS], x[:, ROWS.T], x[0, 0][whole(y) % 4], x[0][whole(y) % 3]),
    "pairs": lambda x, y: (x[:, [0, 1], [1, 2]], x[[0, 0], :, [1, 2]], x[0, :, [1, 2]]),
    "new axes": lambda x, y: (x[None, :, [0, 2]], x[:, [0, 1], ..., [1, 2]], x[:, ROWS, None]),
    "complex": lambda x, y: (x * 1j)[:, [0, 2]],
    "views of a result": lambda x, y: ((x + 1)[:, ::2], (y + 1)[::-1], (x * 2).T, (y * 2)[:, 0]),
    "shared views": lambda x, y: ((z := x + y)[1:], z.T, z, x[:, 1:], y),
}
