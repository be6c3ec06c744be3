"""The way in from Python, and the way back out for a Call.

`kernel.unchecked` is a built-in function whose C code is `loopfold_entry`. It reads each array's
address straight from the array object, lets go of the GIL and runs the kernel's task. Only
functions of Python's stable ABI are used.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from loopfold.adt import DType, Param

PYTHON_ERROR, NO_MEMORY, WRONG_COUNT = -1, -2, -3

_ARRAY, _INTEGER, _BOOL, _F32, _F64, _SIZE = range(6)
_SCALAR_KINDS = {DType.BOOL: _BOOL, DType.F32: _F32, DType.F64: _F64}
_SCALAR_KINDS |= dict.fromkeys([DType.F16, DType.C64, DType.C128], _ARRAY)
_DATA_OFFSET = object.__basicsize__  # An ndarray's first field is the address of its elements.
_METH_FASTCALL = 0x80

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_NAME = ctypes.create_string_buffer(b"unchecked")


def builtin_function(
    entry: int,
    task: int,
    params: Sequence[Param],
    sizes: int,
    fail: Callable[[int], None],
    owned: object,
) -> Any:
    """`unchecked(arrays, sizes)`. `fail` raises for a status, and `owned` lives as long as it."""
    kinds = [
        _ARRAY if p.tensor.shape or p.mode != "in" else _SCALAR_KINDS.get(p.tensor.dtype, _INTEGER)
        for p in params
    ] + [_SIZE] * sizes
    plan = struct.pack("Pqq", task, len(params), len(kinds)) + bytes(kinds)
    method = struct.pack("PPiP", ctypes.addressof(_NAME), entry, _METH_FASTCALL, 0)
    return _new_function(method, (plan, fail, method, owned), None)


SOURCE = f"""
@Py_None = external global i8
@one_number = private constant [2 x i8] c"L\\00"
@two_numbers = private constant [3 x i8] c"LL\\00"

define ptr @loopfold_entry(ptr %self, ptr %args, i64 %given) nounwind {{
entry:
  %plan.object = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %plan = call ptr @PyBytes_AsString(ptr %plan.object)
  %task = load ptr, ptr %plan
  %params.at = getelementptr i64, ptr %plan, i64 1
  %params = load i64, ptr %params.at
  %count.at = getelementptr i64, ptr %plan, i64 2
  %count = load i64, ptr %count.at
  %kinds = getelementptr i64, ptr %plan, i64 3
  %slots = alloca i64, i64 %count
  %scalars = alloca i64, i64 %count
  %watch = alloca %Watch
  %two = icmp eq i64 %given, 2
  br i1 %two, label %next, label %fail
next:
  %n = phi i64 [0, %entry], [%n.next, %taken]
  %more = icmp slt i64 %n, %count
  br i1 %more, label %fetch, label %run
fetch:
  %is_size = icmp sge i64 %n, %params
  %which = zext i1 %is_size to i64
  %skipped = mul i64 %which, %params
  %position = sub i64 %n, %skipped
  %sequence.at = getelementptr ptr, ptr %args, i64 %which
  %sequence = load ptr, ptr %sequence.at
  %item = call ptr @PySequence_GetItem(ptr %sequence, i64 %position)
  %missing = icmp eq ptr %item, null
  br i1 %missing, label %raised, label %read
read:
  %slot = getelementptr i64, ptr %slots, i64 %n
  %scalar = getelementptr i64, ptr %scalars, i64 %n
  store ptr %scalar, ptr %slot
  %kind.at = getelementptr i8, ptr %kinds, i64 %n
  %kind = load i8, ptr %kind.at
  switch i8 %kind, label %integer [
    i8 {_ARRAY}, label %array  i8 {_BOOL}, label %bool  i8 {_F32}, label %f32  i8 {_F64}, label %f64
  ]
array:
  %data.at = getelementptr i8, ptr %item, i64 {_DATA_OFFSET}
  %data = load ptr, ptr %data.at
  store ptr %data, ptr %slot
  br label %release
integer:
  %whole = call i64 @PyLong_AsUnsignedLongLongMask(ptr %item)
  %home = select i1 %is_size, ptr %slot, ptr %scalar
  store i64 %whole, ptr %home
  br label %release
bool:
  %truth = call i32 @PyObject_IsTrue(ptr %item)
  store i32 %truth, ptr %scalar
  br label %release
f32:
  %wide = call double @PyFloat_AsDouble(ptr %item)
  %narrow = fptrunc double %wide to float
  store float %narrow, ptr %scalar
  br label %release
f64:
  %real = call double @PyFloat_AsDouble(ptr %item)
  store double %real, ptr %scalar
  br label %release
release:
  call void @Py_DecRef(ptr %item)
  %error = call ptr @PyErr_Occurred()
  %fine = icmp eq ptr %error, null
  br i1 %fine, label %taken, label %raised
taken:
  %n.next = add i64 %n, 1
  br label %next
run:
  call void @start_watch(ptr %watch, i1 false)
  %thread = call ptr @PyEval_SaveThread()
  %status = call i64 %task(ptr %slots, ptr %watch, i64 0, i64 0)
  call void @PyEval_RestoreThread(ptr %thread)
  switch i64 %status, label %fail [i64 0, label %done  i64 {PYTHON_ERROR}, label %raised]
done:
  call void @Py_IncRef(ptr @Py_None)
  ret ptr @Py_None
fail:
  %cause = phi i64 [{WRONG_COUNT}, %entry], [%status, %run]
  %raise = call ptr @PyTuple_GetItem(ptr %self, i64 1)
  %null = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %raise, ptr @one_number, i64 %cause)
  ret ptr %null
raised:
  ret ptr null
}}

; host(number, operands) with the GIL. True if it raised, and the exception is then left pending.
define i1 @loopfold_call(ptr %host, i64 %number, ptr %operands) nounwind {{
  %state = call i32 @PyGILState_Ensure()
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr %host, ptr @two_numbers, i64 %number, ptr %operands)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %state)
  %raised = icmp eq ptr %result, null
  ret i1 %raised
}}

declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PySequence_GetItem(ptr, i64)
declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare i32 @PyObject_IsTrue(ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
"""
