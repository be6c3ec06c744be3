"""An allocator for NumPy that keeps the last few blocks given back to it.

It is native code because NumPy frees arrays where no Python can run: while an exception is on its
way up, and after the interpreter has shut down. There is no lock. A block belongs to whoever
swapped it out of its slot.
"""

import ctypes

from loopfold.backends.llvm.native import link, object_code
from loopfold.backends.llvm.targets import host

MOST_SPARES, MOST_SPARE_BYTES = 16, 2**29
# A load waits on any recent store whose address has the same low 12 bits. NumPy's large arrays
# start just after a page boundary, so results start half a page on.
_PAGE, _START = 4096, 2048
_HEADER = 16
"""The bytes before a block: the address that NumPy's own allocator gave, then the block's size."""
_NAME = "loopfold" + r"\00" * (127 - len("loopfold"))

_SOURCE = f"""
; A name, a version, a context, and then malloc, calloc, realloc and free.
%Handler = type {{ [127 x i8], i8, ptr, ptr, ptr, ptr, ptr }}
@usual = external global %Handler
@handler = constant %Handler {{
  [127 x i8] c"{_NAME}", i8 1, ptr null,
  ptr @take, ptr @take_zeroed, ptr @resize, ptr @give_back }}
@capsule_name = constant [12 x i8] c"mem_handler\\00"
@slots = internal global [{MOST_SPARES} x ptr] zeroinitializer
@turn = internal global i64 0
@spare_bytes = internal global i64 0

declare ptr @memset(ptr, i32, i64)
declare ptr @memcpy(ptr, ptr, i64)

define internal i64 @size_of(ptr %block) {{
  %field = getelementptr i64, ptr %block, i64 -1
  %size = load i64, ptr %field
  ret i64 %size
}}

; Put a block or null in a slot, and return what was there.
define internal ptr @swap(i64 %turn, ptr %block) {{
  %place = urem i64 %turn, {MOST_SPARES}
  %slot = getelementptr ptr, ptr @slots, i64 %place
  %old = atomicrmw xchg ptr %slot, ptr %block acq_rel
  ret ptr %old
}}

; Give a spare block, if it is not null, back to NumPy's own allocator.
define internal void @release(ptr %block) {{
  %none = icmp eq ptr %block, null
  br i1 %none, label %done, label %free
free:
  %size = call i64 @size_of(ptr %block)
  atomicrmw sub ptr @spare_bytes, i64 %size monotonic
  %header = getelementptr i8, ptr %block, i64 -{_HEADER}
  %memory = load ptr, ptr %header
  %padded = add i64 %size, {_PAGE + _HEADER}
  %context = load ptr, ptr getelementptr (%Handler, ptr @usual, i32 0, i32 2)
  %usual_free = load ptr, ptr getelementptr (%Handler, ptr @usual, i32 0, i32 6)
  call void %usual_free(ptr %context, ptr %memory, i64 %padded)
  br label %done
done:
  ret void
}}

; Release spares, the oldest first, until they have at most so many bytes.
define internal void @trim(i64 %most) {{
start:
  %oldest = load atomic i64, ptr @turn monotonic, align 8
  %end = add i64 %oldest, {MOST_SPARES}
  br label %test
test:
  %turn = phi i64 [%oldest, %start], [%next, %drop]
  %bytes = load atomic i64, ptr @spare_bytes monotonic, align 8
  %too_many = icmp ugt i64 %bytes, %most
  %more = icmp ne i64 %turn, %end
  %goes_on = and i1 %too_many, %more
  br i1 %goes_on, label %drop, label %done
drop:
  %block = call ptr @swap(i64 %turn, ptr null)
  call void @release(ptr %block)
  %next = add i64 %turn, 1
  br label %test
done:
  ret void
}}

define internal ptr @fresh(i64 %size) {{
  %padded = add i64 %size, {_PAGE + _HEADER}
  %context = load ptr, ptr getelementptr (%Handler, ptr @usual, i32 0, i32 2)
  %usual_malloc = load ptr, ptr getelementptr (%Handler, ptr @usual, i32 0, i32 3)
  %memory = call ptr %usual_malloc(ptr %context, i64 %padded)
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %none, label %align
none:
  ret ptr null
align:
  %address = ptrtoint ptr %memory to i64
  %distance = sub i64 {_START - _HEADER}, %address
  %skipped = urem i64 %distance, {_PAGE}
  %header = getelementptr i8, ptr %memory, i64 %skipped
  %size_field = getelementptr i64, ptr %header, i64 1
  store ptr %memory, ptr %header
  store i64 %size, ptr %size_field
  %block = getelementptr i8, ptr %header, i64 {_HEADER}
  ret ptr %block
}}

; The newest spare that is large enough and not much larger, or else a fresh block.
define internal ptr @take(ptr %context, i64 %size) {{
start:
  %newest = load atomic i64, ptr @turn monotonic, align 8
  %end = sub i64 %newest, {MOST_SPARES}
  %slack = udiv i64 %size, 8
  br label %look
look:
  %after = phi i64 [%newest, %start], [%turn, %onward]
  %turn = sub i64 %after, 1
  %spare = call ptr @swap(i64 %turn, ptr null)
  %vacant = icmp eq ptr %spare, null
  br i1 %vacant, label %onward, label %measure
measure:
  %room = call i64 @size_of(ptr %spare)
  %excess = sub i64 %room, %size
  %fits = icmp ule i64 %excess, %slack
  br i1 %fits, label %reuse, label %put_back
reuse:
  atomicrmw sub ptr @spare_bytes, i64 %room monotonic
  ret ptr %spare
put_back:
  %displaced = call ptr @swap(i64 %turn, ptr %spare)
  call void @release(ptr %displaced)
  br label %onward
onward:
  %last = icmp eq i64 %turn, %end
  br i1 %last, label %allocate, label %look
allocate:
  %block = call ptr @fresh(i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %retry, label %done
retry:
  call void @trim(i64 0)
  %second_try = call ptr @fresh(i64 %size)
  ret ptr %second_try
done:
  ret ptr %block
}}

define internal void @give_back(ptr %context, ptr %block, i64 %used) {{
  %size = call i64 @size_of(ptr %block)
  atomicrmw add ptr @spare_bytes, i64 %size monotonic
  %turn = atomicrmw add ptr @turn, i64 1 monotonic
  %oldest = call ptr @swap(i64 %turn, ptr %block)
  call void @release(ptr %oldest)
  call void @trim(i64 {MOST_SPARE_BYTES})
  ret void
}}

define internal ptr @take_zeroed(ptr %context, i64 %count, i64 %each) {{
  %size = mul i64 %count, %each
  %block = call ptr @take(ptr %context, i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %clear
clear:
  call ptr @memset(ptr %block, i32 0, i64 %size)
  br label %done
done:
  ret ptr %block
}}

define internal ptr @resize(ptr %context, ptr %old, i64 %size) {{
  %block = call ptr @take(ptr %context, i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %move
move:
  %old_size = call i64 @size_of(ptr %old)
  %shrinks = icmp ult i64 %size, %old_size
  %kept = select i1 %shrinks, i64 %size, i64 %old_size
  call ptr @memcpy(ptr %block, ptr %old, i64 %kept)
  call void @give_back(ptr %context, ptr %old, i64 %old_size)
  br label %done
done:
  ret ptr %block
}}
"""


def handler_over(usual: int) -> tuple[int, int]:
    """The addresses of the allocator and of its capsule's name, given that of NumPy's own."""
    code = object_code(_SOURCE, host(), quickly=True)
    library = link(code, {"usual": usual}, ["handler", "capsule_name"])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # An array may outlive every module.
    return library["handler"], library["capsule_name"]
