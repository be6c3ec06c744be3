from loopfold.translators.lowering.cpu import Machine, lower_for_cpu
from loopfold.translators.lowering.streams import plan_streams
from loopfold.translators.lowering.vectors import Registers
from tests.backends.llvm.harness import parsed
from tests.backends.llvm.nests import SOFTMAX

MACHINE = Machine(Registers(64, 32), has_fma=True, has_half=True, chunks=8)


def streams_of(text):
    return plan_streams(lower_for_cpu(parsed(text), MACHINE).program)


def test_a_later_row_is_prefetched_once_in_the_costliest_pass():
    ahead = streams_of(SOFTMAX.replace("M", "1024")).ahead
    (loop, element), *others = [
        (loop, element) for loop in ahead for element in ahead[loop] if element.tensor.name == "X"
    ]
    assert not others
    assert str(element.indices[0]) == "i + 2"
    assert "E[k] =" in str(loop)


def test_only_large_outputs_with_whole_lines_that_nothing_reads_may_bypass_the_cache():
    write_only = streams_of("""
def f(A: Out[f32[N, 64]], ragged: Out[f32[N, 65]], small: Out[f32[64]], read: Out[f32[N]]):
    for j in vector(64):
        small[j] = 0.0
    for i in range(N):
        read[i] = 1.0
        for j in vector(64):
            A[i, j] = read[i]
            ragged[i, j] = 0.0
""").write_only
    assert [tensor.name for tensor in write_only] == ["A"]
