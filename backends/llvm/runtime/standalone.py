"""The runtime of an exported kernel: the same pool and scratch memory, with no Python to ask."""

import os
import sys

from loopfold.backends.llvm.runtime import pool, scratch, signals, workers
from loopfold.backends.llvm.runtime.workers import MOST_THREADS
from loopfold.translators.lowering.polling import WORK_BETWEEN_POLLS

if sys.platform == "linux":
    _ONCE, _COUNT_CPUS = 0, "call i32 @sched_getaffinity(i32 0, i64 128, ptr %mask)"
else:
    _ONCE, _COUNT_CPUS = 0x30B1BCBA, ""  # The first is macOS's PTHREAD_ONCE_INIT.

_OWN = f"""
@loopfold_threads = global i64 1
@once = internal global [2 x i64] [i64 {_ONCE}, i64 0]
@omp_num_threads = private constant [16 x i8] c"OMP_NUM_THREADS\\00"

define void @loopfold_begin(ptr %watch) nounwind {{
  call i32 @pthread_once(ptr @once, ptr @start)
  call void @start_watch(ptr %watch, i1 false)
  ret void
}}

; The workers end with the program, or with the shared library that holds their code.
define internal void @start() nounwind {{
  call void @reset()
  call i32 @pthread_atfork(ptr null, ptr null, ptr @reset)
  call i32 @atexit(ptr @loopfold_before_fork)
  call void @use_threads(i32 0)
  ret void
}}

define internal void @reset() nounwind {{
  call void @loopfold_reset_pool()
  call void @loopfold_reset_scratch()
  ret void
}}

define void @loopfold_set_num_threads(i32 %count) nounwind {{
  call i32 @pthread_once(ptr @once, ptr @start)
  call void @use_threads(i32 %count)
  ret void
}}

; The first of these that is positive: the count, OMP_NUM_THREADS, and the CPUs that may be used.
define internal void @use_threads(i32 %count) nounwind {{
entry:
  %mask = alloca i1024
  store i1024 0, ptr %mask
  {_COUNT_CPUS}
  %bits = load i1024, ptr %mask
  %ones = call i1024 @llvm.ctpop.i1024(i1024 %bits)
  %allowed = trunc i1024 %ones to i32
  %online = call i32 @sysconf(i32 {os.sysconf_names["SC_NPROCESSORS_ONLN"]})
  %text = call ptr @getenv(ptr @omp_num_threads)
  %unset = icmp eq ptr %text, null
  br i1 %unset, label %choose, label %read
read:
  %number = call i32 @atoi(ptr %text)
  br label %choose
choose:
  %asked = phi i32 [0, %entry], [%number, %read]
  %cpus = call i32 @positive_or(i32 %allowed, i32 %online)
  %usual = call i32 @positive_or(i32 %asked, i32 %cpus)
  %wanted = call i32 @positive_or(i32 %count, i32 %usual)
  %capped = call i32 @llvm.smin.i32(i32 %wanted, i32 {MOST_THREADS})
  %threads = sext i32 %capped to i64
  store atomic i64 %threads, ptr @loopfold_threads monotonic, align 8
  ret void
}}

define internal i32 @positive_or(i32 %number, i32 %otherwise) nounwind {{
  %positive = icmp sgt i32 %number, 0
  %chosen = select i1 %positive, i32 %number, i32 %otherwise
  ret i32 %chosen
}}

; A C program handles its own signals, so a task never has to stop.
define i1 @loopfold_poll(ptr %watch, i64 %patience) nounwind {{
  store i64 {WORK_BETWEEN_POLLS}, ptr %watch
  ret i1 false
}}

declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sysconf(i32)
declare i32 @atexit(ptr)
declare i32 @atoi(ptr)
declare ptr @getenv(ptr)
"""
SOURCE = "\n".join([signals.WATCH, _OWN, pool.SOURCE, workers.SOURCE, scratch.SOURCE])
