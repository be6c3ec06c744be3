"""The thread pool: how a parallel loop is shared out.

One loop runs on the pool at a time, and a caller that finds it taken runs its loop alone. Threads
claim iterations by lowering `unclaimed`, in pieces that shrink toward the end. The caller claims
too, so it never waits for a thread that is still waking. A loop cannot end while a piece is out,
which makes it safe to read the loop's description after a claim.
"""

from loopfold.backends.llvm.runtime.entry import PYTHON_ERROR
from loopfold.backends.llvm.runtime.signals import INSIDE_A_KERNEL
from loopfold.translators.lowering.polling import WORK_BETWEEN_POLLS

_WORK_FOR_THREADS = 40_000  # Instructions. Less than this is over before another thread can help.
_WORK_PER_PIECE = 8_000
_PIECES_PER_THREAD = 4

SOURCE = f"""
; The thread that has the pool, or 0.
@taken = internal global i64 0, align 128
@unclaimed = internal global i64 0, align 128
@unfinished = internal global i64 0, align 128
@loop.task = internal global ptr null, align 128
@loop.slots = internal global ptr null
@loop.stop = internal global i64 0
@loop.work = internal global i64 1
@loop.least = internal global i64 1
@loop.status = internal global i64 0
@loop.number = internal global i64 0
; The caller's fenv_t, which holds its rounding mode and what it does with subnormal numbers.
@loop.environment = internal global [128 x i8] zeroinitializer, align 16

; Python warns of a fork in a process with threads, so the workers end, and the next loop starts
; others. If another thread has the pool, there is such a thread anyway and no reason to wait.
; This thread has it if a signal handler forks, and the child must then inherit no piece half done.
define void @loopfold_before_fork() nounwind {{
entry:
  %self = call i64 @pthread_self()
  %swap = cmpxchg ptr @taken, i64 0, i64 %self acquire monotonic
  %owner = extractvalue {{i64, i1}} %swap, 0
  %free = extractvalue {{i64, i1}} %swap, 1
  %own = icmp eq i64 %owner, %self
  %allowed = or i1 %free, %own
  br i1 %allowed, label %end, label %done
end:
  call void @end_workers()
  store atomic i64 %owner, ptr @taken release, align 8
  br label %done
done:
  ret void
}}

; Also run in the child of a fork, which has no workers and keeps only its own thread's loop.
define void @loopfold_reset_pool() nounwind {{
entry:
  call void @reset_workers()
  %self = call i64 @pthread_self()
  %owner = load i64, ptr @taken
  %own = icmp eq i64 %owner, %self
  br i1 %own, label %done, label %drop
drop:
  store i64 0, ptr @taken
  store i64 0, ptr @unclaimed
  br label %done
done:
  ret void
}}

define i64 @loopfold_parallel(
    ptr %task, ptr %slots, ptr %watch, i64 %start, i64 %stop, i64 %work) nounwind {{
entry:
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
  %self = call i64 @pthread_self()
  %swap = cmpxchg ptr @taken, i64 0, i64 %self acquire monotonic
  %free = extractvalue {{i64, i1}} %swap, 1
  br i1 %free, label %publish, label %alone
alone:
  %status.alone = call i64 @run_strips(
    ptr %task, ptr %slots, ptr %watch, i64 %start, i64 %stop, i64 %each)
  ret i64 %status.alone
publish:
  call void @start_workers(i64 %threads)
  call i32 @fegetenv(ptr @loop.environment)
  %previous = load i64, ptr @loop.number
  %number = add i64 %previous, 1
  store i64 %number, ptr @loop.number
  %piece = udiv i64 {_WORK_PER_PIECE}, %each
  %least = add i64 %piece, 1
  store ptr %task, ptr @loop.task
  store ptr %slots, ptr @loop.slots
  store i64 %stop, ptr @loop.stop
  store i64 %each, ptr @loop.work
  store atomic i64 0, ptr @loop.status monotonic, align 8
  store atomic i64 %least, ptr @loop.least monotonic, align 8
  store atomic i64 %count, ptr @unfinished monotonic, align 8
  store atomic i64 %count, ptr @unclaimed seq_cst, align 8
  call void @wake_workers()
  call void @run_pieces(i64 %threads, ptr %watch, i1 false)
  br label %wait
wait:
  %spins = phi i64 [1, %publish], [%spins.next, %linger]
  %left = load atomic i64, ptr @unfinished acquire, align 8
  %over = icmp eq i64 %left, 0
  br i1 %over, label %done, label %attend
attend:
  %given_up = call i1 @is_given_up()
  br i1 %given_up, label %linger, label %poll
poll:
  %raised = call i1 @loopfold_poll(ptr %watch, i64 {INSIDE_A_KERNEL})
  br i1 %raised, label %give_up, label %linger
give_up:
  store atomic i64 {PYTHON_ERROR}, ptr @loop.status monotonic, align 8
  br label %linger
linger:
  %spins.next = call i64 @spin(i64 %spins)
  br label %wait
done:
  %status = load i64, ptr @loop.status
  store atomic i64 0, ptr @taken release, align 8
  ret i64 %status
}}

define internal void @run_pieces(i64 %threads, ptr %watch, i1 %is_worker) nounwind {{
entry:
  %adopted.at = alloca i64
  store i64 0, ptr %adopted.at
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
  br i1 %won, label %consider, label %look
consider:
  %given_up = call i1 @is_given_up()
  br i1 %given_up, label %finish, label %prepare
prepare:
  %number = load i64, ptr @loop.number
  %adopted = load i64, ptr %adopted.at
  %is_new = icmp ne i64 %number, %adopted
  %adopts = and i1 %is_new, %is_worker
  br i1 %adopts, label %adopt, label %run
adopt:
  call i32 @fesetenv(ptr @loop.environment)
  store i64 %number, ptr %adopted.at
  br label %run
run:
  %task = load ptr, ptr @loop.task
  %slots = load ptr, ptr @loop.slots
  %stop = load i64, ptr @loop.stop
  %each = load i64, ptr @loop.work
  %first = sub i64 %stop, %left
  %last = sub i64 %stop, %rest
  %status = call i64 @run_strips(
    ptr %task, ptr %slots, ptr %watch, i64 %first, i64 %last, i64 %each)
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %report, label %finish
report:
  ; Unsigned, the status of a pending exception is the greatest, so no other replaces it.
  atomicrmw umax ptr @loop.status, i64 %status monotonic
  br label %finish
finish:
  atomicrmw sub ptr @unfinished, i64 %length acq_rel
  br label %look
done:
  ret void
}}

; Runs some iterations, with polls between them. Here those cost the task's code no register.
define internal i64 @run_strips(
    ptr %task, ptr %slots, ptr %watch, i64 %start, i64 %stop, i64 %each) nounwind {{
entry:
  %fitting = udiv i64 {WORK_BETWEEN_POLLS}, %each
  %most = add i64 %fitting, 1
  br label %next
next:
  %first = phi i64 [%start, %entry], [%last, %count], [%last, %poll]
  %more = icmp slt i64 %first, %stop
  br i1 %more, label %run, label %done
run:
  %left = sub i64 %stop, %first
  %length = call i64 @llvm.umin.i64(i64 %left, i64 %most)
  %last = add i64 %first, %length
  %status = call i64 %task(ptr %slots, ptr %watch, i64 %first, i64 %last)
  %failed = icmp ne i64 %status, 0
  br i1 %failed, label %done, label %count
count:
  %work = mul i64 %length, %each
  %allowed = load i64, ptr %watch
  %rest = sub i64 %allowed, %work
  store i64 %rest, ptr %watch
  %due = icmp slt i64 %rest, 0
  br i1 %due, label %poll, label %next
poll:
  %raised = call i1 @loopfold_poll(ptr %watch, i64 {INSIDE_A_KERNEL})
  br i1 %raised, label %done, label %next
done:
  %outcome = phi i64 [0, %next], [%status, %run], [{PYTHON_ERROR}, %poll]
  ret i64 %outcome
}}

; Whether a signal handler has raised during this loop.
define internal i1 @is_given_up() nounwind {{
  %status = load atomic i64, ptr @loop.status monotonic, align 8
  %given_up = icmp eq i64 %status, {PYTHON_ERROR}
  ret i1 %given_up
}}

declare i64 @pthread_self()
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)
"""
