"""The thread pool: native threads that never touch Python.

One loop runs on the pool at a time, and a caller that finds it taken runs its loop alone. Threads
claim iterations by lowering `unclaimed`, in pieces that shrink toward the end. The caller claims
too, so it never waits for a thread that is still waking. A loop cannot end while a piece is out,
which makes it safe to read the loop's description after a claim.
"""

import ctypes
import os
import sys
import time

from loopfold.backends.llvm.targets import host

EXPORTS = ("loopfold_parallel", "loopfold_reset_pool")

_WORK_FOR_THREADS = 40_000  # Instructions. Less than this is over before another thread can help.
_WORK_PER_PIECE = 8_000
_PIECES_PER_THREAD = 4
_SPIN_NANOSECONDS = 100_000
_SPINS_BETWEEN_YIELDS = 1024
_STACK_BYTES = 8 * 2**20

if host().is_arm:
    _PAUSE, _PAUSE_DECLARED = "@llvm.aarch64.hint(i32 1)", "@llvm.aarch64.hint(i32)"
else:
    _PAUSE = _PAUSE_DECLARED = "@llvm.x86.sse2.pause()"


def usable_cpus() -> int:
    """How many processors this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


threads = ctypes.c_int64(usable_cpus())
"""How many threads a loop may use, its caller included. The native code reads this."""

SOURCE = f"""
@loopfold_threads = external global i64
@taken = internal global i64 0, align 128
@unclaimed = internal global i64 0, align 128
@unfinished = internal global i64 0, align 128
@sleepers = internal global i64 0, align 128
@workers = internal global i64 0
@loop.task = internal global ptr null, align 128
@loop.slots = internal global ptr null
@loop.stop = internal global i64 0
@loop.least = internal global i64 1
@loop.status = internal global i64 0
@mutex = internal global [128 x i8] zeroinitializer, align 128
@wake = internal global [128 x i8] zeroinitializer, align 128
@attributes = internal global [128 x i8] zeroinitializer, align 128

; Also run in the child of a fork, which has none of the workers.
define void @loopfold_reset_pool() nounwind {{
  store i64 0, ptr @taken
  store i64 0, ptr @unclaimed
  store i64 0, ptr @sleepers
  store i64 0, ptr @workers
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @wake, ptr null)
  call i32 @pthread_attr_init(ptr @attributes)
  call i32 @pthread_attr_setstacksize(ptr @attributes, i64 {_STACK_BYTES})
  ret void
}}

define i64 @loopfold_parallel(ptr %task, ptr %slots, i64 %start, i64 %stop, i64 %work) nounwind {{
entry:
  %id = alloca i64
  %threads = load atomic i64, ptr @loopfold_threads monotonic, align 8
  %count = call i64 @llvm.ssub.sat.i64(i64 %stop, i64 %start)
  %each = call i64 @llvm.smax.i64(i64 %work, i64 1)
  %trips.needed = udiv i64 {_WORK_FOR_THREADS}, %each
  %trips.least = call i64 @llvm.smax.i64(i64 %trips.needed, i64 1)
  %large = icmp sgt i64 %count, %trips.least
  %several = icmp sgt i64 %threads, 1
  %worthwhile = and i1 %large, %several
  br i1 %worthwhile, label %take, label %alone
take:
  %was = atomicrmw xchg ptr @taken, i64 1 acquire
  %free = icmp eq i64 %was, 0
  br i1 %free, label %staff, label %alone
alone:
  %status.alone = call i64 %task(ptr %slots, i64 %start, i64 %stop)
  ret i64 %status.alone
staff:
  %workers = load i64, ptr @workers
  %number = add i64 %workers, 1
  %short = icmp slt i64 %number, %threads
  br i1 %short, label %spawn, label %publish
spawn:
  %argument = inttoptr i64 %number to ptr
  %error = call i32 @pthread_create(ptr %id, ptr @attributes, ptr @worker, ptr %argument)
  %spawned = icmp eq i32 %error, 0
  br i1 %spawned, label %count_it, label %publish
count_it:
  store i64 %number, ptr @workers
  br label %staff
publish:
  %piece = udiv i64 {_WORK_PER_PIECE}, %each
  %least = add i64 %piece, 1
  store ptr %task, ptr @loop.task
  store ptr %slots, ptr @loop.slots
  store i64 %stop, ptr @loop.stop
  store i64 0, ptr @loop.status
  store atomic i64 %least, ptr @loop.least monotonic, align 8
  store atomic i64 %count, ptr @unfinished monotonic, align 8
  store atomic i64 %count, ptr @unclaimed seq_cst, align 8
  %sleepers = load atomic i64, ptr @sleepers seq_cst, align 8
  %asleep = icmp ne i64 %sleepers, 0
  br i1 %asleep, label %rouse, label %join_in
rouse:
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @wake)
  br label %join_in
join_in:
  call void @run_pieces(i64 %threads)
  br label %wait
wait:
  %spins = phi i64 [1, %join_in], [%spins.next, %linger]
  %left = load atomic i64, ptr @unfinished acquire, align 8
  %over = icmp eq i64 %left, 0
  br i1 %over, label %done, label %linger
linger:
  %spins.next = call i64 @spin(i64 %spins)
  br label %wait
done:
  %status = load i64, ptr @loop.status
  store atomic i64 0, ptr @taken release, align 8
  ret i64 %status
}}

define internal void @run_pieces(i64 %threads) nounwind {{
entry:
  %pieces = mul i64 %threads, {_PIECES_PER_THREAD}
  br label %look
look:
  %left = load atomic i64, ptr @unclaimed acquire, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %claim, label %done
claim:
  %share = udiv i64 %left, %pieces
  %least = load atomic i64, ptr @loop.least monotonic, align 8
  %wanted = call i64 @llvm.smax.i64(i64 %share, i64 %least)
  %length = call i64 @llvm.smin.i64(i64 %wanted, i64 %left)
  %rest = sub i64 %left, %length
  %swap = cmpxchg ptr @unclaimed, i64 %left, i64 %rest acq_rel acquire
  %won = extractvalue {{i64, i1}} %swap, 1
  br i1 %won, label %run, label %look
run:
  %task = load ptr, ptr @loop.task
  %slots = load ptr, ptr @loop.slots
  %stop = load i64, ptr @loop.stop
  %first = sub i64 %stop, %left
  %last = sub i64 %stop, %rest
  %status = call i64 %task(ptr %slots, i64 %first, i64 %last)
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %report, label %finish
report:
  store atomic i64 %status, ptr @loop.status monotonic, align 8
  br label %finish
finish:
  atomicrmw sub ptr @unfinished, i64 %length acq_rel
  br label %look
done:
  ret void
}}

; Spins for a moment after each loop, since another often follows, and then sleeps.
define internal ptr @worker(ptr %argument) nounwind {{
entry:
  %number = ptrtoint ptr %argument to i64
  br label %idle
idle:
  %since = call i64 @now()
  br label %poll
poll:
  %spins = phi i64 [1, %idle], [%spins.next, %linger]
  %needed = call i1 @is_needed(i64 %number)
  br i1 %needed, label %work, label %linger
work:
  %threads = load atomic i64, ptr @loopfold_threads monotonic, align 8
  call void @run_pieces(i64 %threads)
  br label %idle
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
  br i1 %missed, label %rise, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr @wake, ptr @mutex)
  %allowed = load atomic i64, ptr @loopfold_threads monotonic, align 8
  %employed = icmp slt i64 %number, %allowed
  br i1 %employed, label %rise, label %sleep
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

declare void {_PAUSE_DECLARED}
declare i64 @llvm.ssub.sat.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
declare i64 @llvm.smin.i64(i64, i64)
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
