"""Heap memory for temporaries and results, kept between calls so that its pages fault only once.

A task has one slot for each Alloc. `loopfold_reserve` makes the slot hold a large enough block,
which inside a loop it nearly always does already, and `loopfold_release` puts the block on a list
of spares, newest first. A block's first 64 bytes hold its capacity and the next spare.
"""

import mmap
import sys

MOST_SPARE_BYTES, _MOST_SPARES = 2**29, 256
_HUGE_PAGE = 2**21
_ADVICE = mmap.MADV_HUGEPAGE if sys.platform == "linux" else mmap.MADV_NORMAL

SOURCE = f"""
@spares = internal global ptr null
@spares.mutex = internal global [128 x i8] zeroinitializer, align 128

; Also run in the child of a fork, where another thread may have left the list half changed.
define void @loopfold_reset_scratch() nounwind {{
  store ptr null, ptr @spares
  call i32 @pthread_mutex_init(ptr @spares.mutex, ptr null)
  ret void
}}

; The address of this many bytes, or null.
define ptr @loopfold_reserve(ptr %slot, i64 %bytes) nounwind {{
entry:
  %held = load ptr, ptr %slot
  %empty = icmp eq ptr %held, null
  br i1 %empty, label %search, label %measure
measure:
  %held.capacity = load i64, ptr %held
  %enough = icmp uge i64 %held.capacity, %bytes
  br i1 %enough, label %keep, label %search
keep:
  %data = getelementptr i8, ptr %held, i64 64
  ret ptr %data
search:
  call void @loopfold_release(ptr %slot)
  %wasteful = shl i64 %bytes, 1
  %other = call ptr @take_block(ptr %slot, i64 %bytes, i64 %wasteful)
  ret ptr %other
}}

; Fills the slot with the newest spare of a capacity in this range, or else with a fresh block.
define internal ptr @take_block(ptr %slot, i64 %bytes, i64 %wasteful) nounwind {{
search:
  %eighth = lshr i64 %bytes, 3
  %roomy = add i64 %bytes, %eighth
  call i32 @pthread_mutex_lock(ptr @spares.mutex)
  br label %walk
walk:
  %link = phi ptr [@spares, %search], [%spare.link, %compare]
  %spare = load ptr, ptr %link
  %none = icmp eq ptr %spare, null
  br i1 %none, label %allocate, label %compare
compare:
  %spare.link = getelementptr ptr, ptr %spare, i64 1
  %capacity = load i64, ptr %spare
  %large = icmp uge i64 %capacity, %bytes
  %snug = icmp ule i64 %capacity, %wasteful
  %fits = and i1 %large, %snug
  br i1 %fits, label %reuse, label %walk
reuse:
  %after = load ptr, ptr %spare.link
  store ptr %after, ptr %link
  call i32 @pthread_mutex_unlock(ptr @spares.mutex)
  store ptr %spare, ptr %slot
  br label %done
allocate:
  call i32 @pthread_mutex_unlock(ptr @spares.mutex)
  %size = add i64 %roomy, 64
  %huge = icmp uge i64 %size, {2 * _HUGE_PAGE}
  %alignment = select i1 %huge, i64 {mmap.PAGESIZE}, i64 64
  %error = call i32 @posix_memalign(ptr %slot, i64 %alignment, i64 %size)
  %allocated = icmp eq i32 %error, 0
  br i1 %allocated, label %label_it, label %retry
retry:
  call i32 @pthread_mutex_lock(ptr @spares.mutex)
  call void @trim_and_unlock(i64 0)
  %still = call i32 @posix_memalign(ptr %slot, i64 %alignment, i64 %size)
  %made_room = icmp eq i32 %still, 0
  br i1 %made_room, label %label_it, label %fail
fail:
  store ptr null, ptr %slot
  ret ptr null
label_it:
  %fresh = load ptr, ptr %slot
  store i64 %roomy, ptr %fresh
  br i1 %huge, label %advise, label %done
advise:
  call i32 @madvise(ptr %fresh, i64 %size, i32 {_ADVICE})
  br label %done
done:
  %block = load ptr, ptr %slot
  %data = getelementptr i8, ptr %block, i64 64
  ret ptr %data
}}

define void @loopfold_release(ptr %slot) nounwind {{
entry:
  %block = load ptr, ptr %slot
  %empty = icmp eq ptr %block, null
  br i1 %empty, label %done, label %push
push:
  store ptr null, ptr %slot
  call i32 @pthread_mutex_lock(ptr @spares.mutex)
  %newest = load ptr, ptr @spares
  %block.link = getelementptr ptr, ptr %block, i64 1
  store ptr %newest, ptr %block.link
  store ptr %block, ptr @spares
  call void @trim_and_unlock(i64 {MOST_SPARE_BYTES})
  br label %done
done:
  ret void
}}

; Frees the older spares that do not fit in so many bytes.
define internal void @trim_and_unlock(i64 %most) nounwind {{
entry:
  br label %walk
walk:
  %link = phi ptr [@spares, %entry], [%spare.link, %weigh], [%link, %drop]
  %bytes = phi i64 [0, %entry], [%bytes.next, %weigh], [%bytes, %drop]
  %count = phi i64 [0, %entry], [%count.next, %weigh], [%count, %drop]
  %spare = load ptr, ptr %link
  %none = icmp eq ptr %spare, null
  br i1 %none, label %unlock, label %weigh
weigh:
  %spare.link = getelementptr ptr, ptr %spare, i64 1
  %capacity = load i64, ptr %spare
  %bytes.next = add i64 %bytes, %capacity
  %count.next = add i64 %count, 1
  %light = icmp ule i64 %bytes.next, %most
  %few = icmp ule i64 %count.next, {_MOST_SPARES}
  %kept = and i1 %light, %few
  br i1 %kept, label %walk, label %drop
drop:
  %after = load ptr, ptr %spare.link
  store ptr %after, ptr %link
  call void @free(ptr %spare)
  br label %walk
unlock:
  call i32 @pthread_mutex_unlock(ptr @spares.mutex)
  ret void
}}

declare i32 @posix_memalign(ptr, i64, i64)
declare i32 @madvise(ptr, i64, i32)
declare void @free(ptr)
"""
