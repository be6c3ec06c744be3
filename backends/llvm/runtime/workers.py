"""The pool's native threads, which never touch Python: how they start, wait and end.

Only the thread that has taken the pool starts or ends them.
"""

import ctypes
import sys
import time

from loopfold.backends.llvm.targets import host

MOST_THREADS = 1024
threads = ctypes.c_int64(1)
"""How many threads a loop may use, its caller included. The native code reads this."""

_SPIN_NANOSECONDS = 100_000
_SPINS_BETWEEN_YIELDS = 1024
_STACK_BYTES = 8 * 2**20
_PAUSE = "@llvm.aarch64.hint(i32 1)" if host().is_arm else "@llvm.x86.sse2.pause()"

# Linux counts a thread for a moment after it is joined: for as long as its clock can be read.
if sys.platform == "linux":
    _FIND_CLOCK = "call i32 @pthread_getcpuclockid(i64 %id, ptr %clock.at)"
    _READ_CLOCK = "call i32 @clock_gettime(i32 %clock, ptr %time)"
else:
    _FIND_CLOCK, _READ_CLOCK = "", "add i32 0, -1"

SOURCE = f"""
@sleepers = internal global i64 0, align 128
@workers = internal global i64 0
@dismissed = internal global i64 0
@ids = internal global [{MOST_THREADS} x i64] zeroinitializer
@clocks = internal global [{MOST_THREADS} x i32] zeroinitializer
@mutex = internal global [128 x i8] zeroinitializer, align 128
@wake = internal global [128 x i8] zeroinitializer, align 128
@attributes = internal global [128 x i8] zeroinitializer, align 128

define internal void @reset_workers() nounwind {{
  store i64 0, ptr @sleepers
  store i64 0, ptr @workers
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @wake, ptr null)
  call i32 @pthread_attr_init(ptr @attributes)
  call i32 @pthread_attr_setstacksize(ptr @attributes, i64 {_STACK_BYTES})
  ret void
}}

; Starts the workers that are missing, or as many as the system allows. They count from 1.
define internal void @start_workers(i64 %threads) nounwind {{
entry:
  br label %count
count:
  %workers = load i64, ptr @workers
  %number = add i64 %workers, 1
  %short = icmp slt i64 %number, %threads
  br i1 %short, label %spawn, label %done
spawn:
  %id.at = getelementptr i64, ptr @ids, i64 %number
  %argument = inttoptr i64 %number to ptr
  %error = call i32 @pthread_create(ptr %id.at, ptr @attributes, ptr @worker, ptr %argument)
  %spawned = icmp eq i32 %error, 0
  br i1 %spawned, label %enrol, label %done
enrol:
  %id = load i64, ptr %id.at
  %clock.at = getelementptr i32, ptr @clocks, i64 %number
  {_FIND_CLOCK}
  store i64 %number, ptr @workers
  br label %count
done:
  ret void
}}

define internal void @wake_workers() nounwind {{
entry:
  %sleepers = load atomic i64, ptr @sleepers seq_cst, align 8
  %asleep = icmp ne i64 %sleepers, 0
  br i1 %asleep, label %rouse, label %done
rouse:
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @wake)
  br label %done
done:
  ret void
}}

; Returns once every worker has run out of work and is gone.
define internal void @end_workers() nounwind {{
entry:
  %time = alloca [2 x i64]
  store atomic i64 1, ptr @dismissed seq_cst, align 8
  call void @wake_workers()
  br label %count
count:
  %number = load i64, ptr @workers
  %none = icmp eq i64 %number, 0
  br i1 %none, label %done, label %join
join:
  %id.at = getelementptr i64, ptr @ids, i64 %number
  %id = load i64, ptr %id.at
  %clock.at = getelementptr i32, ptr @clocks, i64 %number
  %clock = load i32, ptr %clock.at
  call i32 @pthread_join(i64 %id, ptr null)
  %others = sub i64 %number, 1
  store i64 %others, ptr @workers
  br label %look
look:
  %error = {_READ_CLOCK}
  %gone = icmp ne i32 %error, 0
  br i1 %gone, label %count, label %linger
linger:
  call i32 @sched_yield()
  br label %look
done:
  store atomic i64 0, ptr @dismissed seq_cst, align 8
  ret void
}}

; Spins for a moment after each loop, since another often follows, and then sleeps.
define internal ptr @worker(ptr %argument) nounwind {{
entry:
  %number = ptrtoint ptr %argument to i64
  %watch = alloca %Watch
  call void @start_watch(ptr %watch, i1 true)
  br label %idle
idle:
  %since = call i64 @now()
  br label %poll
poll:
  %spins = phi i64 [1, %idle], [%spins.next, %linger]
  %needed = call i1 @is_needed(i64 %number)
  br i1 %needed, label %work, label %unneeded
work:
  %threads = load atomic i64, ptr @loopfold_threads monotonic, align 8
  call void @run_pieces(i64 %threads, ptr %watch, i1 true)
  br label %idle
unneeded:
  %ends = call i1 @is_dismissed()
  br i1 %ends, label %end, label %linger
end:
  ret ptr null
linger:
  %spins.next = call i64 @spin(i64 %spins)
  %time = call i64 @now()
  %waited = sub i64 %time, %since
  %patient = icmp ult i64 %waited, {_SPIN_NANOSECONDS}
  br i1 %patient, label %poll, label %retire
retire:
  call i32 @pthread_mutex_lock(ptr @mutex)
  atomicrmw add ptr @sleepers, i64 1 seq_cst
  %missed = call i1 @is_needed(i64 %number)
  br i1 %missed, label %rise, label %settle
settle:
  %dismissed = call i1 @is_dismissed()
  br i1 %dismissed, label %rise, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr @wake, ptr @mutex)
  %allowed = load atomic i64, ptr @loopfold_threads monotonic, align 8
  %employed = icmp slt i64 %number, %allowed
  br i1 %employed, label %rise, label %settle
rise:
  atomicrmw sub ptr @sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %idle
}}

define internal i1 @is_needed(i64 %number) nounwind {{
  %left = load atomic i64, ptr @unclaimed seq_cst, align 8
  %threads = load atomic i64, ptr @loopfold_threads monotonic, align 8
  %any = icmp sgt i64 %left, 0
  %employed = icmp slt i64 %number, %threads
  %needed = and i1 %any, %employed
  ret i1 %needed
}}

define internal i1 @is_dismissed() nounwind {{
  %flag = load atomic i64, ptr @dismissed seq_cst, align 8
  %dismissed = icmp ne i64 %flag, 0
  ret i1 %dismissed
}}

; One turn of a busy wait. Now and then it yields, in case the awaited thread needs this processor.
define internal i64 @spin(i64 %spins) nounwind {{
entry:
  call void {_PAUSE}
  %phase = urem i64 %spins, {_SPINS_BETWEEN_YIELDS}
  %due = icmp eq i64 %phase, 0
  br i1 %due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  %next = add i64 %spins, 1
  ret i64 %next
}}

define internal i64 @now() nounwind {{
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
  %seconds = load i64, ptr %time
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %nanoseconds = add i64 %whole, %fraction
  ret i64 %nanoseconds
}}

declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_getcpuclockid(i64, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @clock_gettime(i32, ptr)
"""
