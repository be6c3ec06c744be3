"""An allocator for NumPy that lends it the blocks of `scratch`.

It is native code because NumPy frees arrays where no Python can run: while an exception is on its
way up, and after the interpreter has shut down.
"""

# A load waits on any recent store whose address has the same low 12 bits. NumPy's large arrays
# start just after a page boundary, so results start half a page on.
_PAGE, _START = 4096, 2048
_HEADER = 16
"""The bytes before an array: the slot that holds its block, then its size."""
_NAME = "loopfold" + r"\00" * (127 - len("loopfold"))

SOURCE = f"""
; A name, a version, a context, and then malloc, calloc, realloc and free.
@loopfold_handler = constant {{ [127 x i8], i8, ptr, ptr, ptr, ptr, ptr }} {{
  [127 x i8] c"{_NAME}", i8 1, ptr null,
  ptr @lend, ptr @lend_zeroed, ptr @resize, ptr @take_back }}
@loopfold_capsule_name = constant [12 x i8] c"mem_handler\\00"

; A result may live long, so its block is at most a quarter too large.
define internal ptr @lend(ptr %context, i64 %size) nounwind {{
  %slot = alloca ptr
  %padded = add i64 %size, {_PAGE + _HEADER}
  %quarter = lshr i64 %padded, 2
  %wasteful = add i64 %padded, %quarter
  %memory = call ptr @take_block(ptr %slot, i64 %padded, i64 %wasteful)
  %failed = icmp eq ptr %memory, null
  br i1 %failed, label %none, label %align
none:
  ret ptr null
align:
  %address = ptrtoint ptr %memory to i64
  %distance = sub i64 {_START - _HEADER}, %address
  %skipped = urem i64 %distance, {_PAGE}
  %header = getelementptr i8, ptr %memory, i64 %skipped
  %size.at = getelementptr i64, ptr %header, i64 1
  %block = load ptr, ptr %slot
  store ptr %block, ptr %header
  store i64 %size, ptr %size.at
  %array = getelementptr i8, ptr %header, i64 {_HEADER}
  ret ptr %array
}}

define internal void @take_back(ptr %context, ptr %array, i64 %size) nounwind {{
  %slot = getelementptr i8, ptr %array, i64 -{_HEADER}
  call void @loopfold_release(ptr %slot)
  ret void
}}

define internal ptr @lend_zeroed(ptr %context, i64 %count, i64 %each) nounwind {{
  %size = mul i64 %count, %each
  %array = call ptr @lend(ptr %context, i64 %size)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %done, label %clear
clear:
  call ptr @memset(ptr %array, i32 0, i64 %size)
  br label %done
done:
  ret ptr %array
}}

define internal ptr @resize(ptr %context, ptr %old, i64 %size) nounwind {{
  %array = call ptr @lend(ptr %context, i64 %size)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %done, label %move
move:
  %old_size.at = getelementptr i64, ptr %old, i64 -1
  %old_size = load i64, ptr %old_size.at
  %kept = call i64 @llvm.umin.i64(i64 %size, i64 %old_size)
  call ptr @memcpy(ptr %array, ptr %old, i64 %kept)
  call void @take_back(ptr %context, ptr %old, i64 %old_size)
  br label %done
done:
  ret ptr %array
}}

declare ptr @memset(ptr, i32, i64)
declare ptr @memcpy(ptr, ptr, i64)
"""
