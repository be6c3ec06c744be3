"""Letting Python handle a signal, such as Ctrl-C, while native code runs.

Each thread that runs tasks has a *watch*. Long loops count down its first word by the work that
they do, and poll when that runs out. A poll on the main thread reads the clock, and only now and
then takes the GIL to run the handlers. A poll on a worker asks whether its loop was given up.
"""

from loopfold.translators.lowering.polling import WORK_BETWEEN_POLLS

# Nanoseconds since the handlers last had a turn. The second is longer so that a program of short
# kernels stops between two of them, with no array half written.
BETWEEN_KERNELS, INSIDE_A_KERNEL = 50_000_000, 300_000_000

WATCH = f"""
; The work left until a poll, when the handlers last had a turn, and whether this is a worker.
%Watch = type {{i64, i64, i1}}

define internal void @start_watch(ptr %watch, i1 %is_worker) nounwind {{
  store i64 {WORK_BETWEEN_POLLS}, ptr %watch
  %turn.at = getelementptr %Watch, ptr %watch, i32 0, i32 1
  store i64 0, ptr %turn.at
  %is_worker.at = getelementptr %Watch, ptr %watch, i32 0, i32 2
  store i1 %is_worker, ptr %is_worker.at
  ret void
}}
"""

SOURCE = f"""{WATCH}
@main_thread = internal global i64 0

; Python runs a pending call on the thread that runs the handlers. A fork can change which that is.
define void @loopfold_find_main_thread() nounwind {{
  call i32 @Py_AddPendingCall(ptr @note_main_thread, ptr null)
  ret void
}}

define internal i32 @note_main_thread(ptr %unused) nounwind {{
  %self = call i64 @pthread_self()
  store atomic i64 %self, ptr @main_thread monotonic, align 8
  ret i32 0
}}

; True if the task must stop, because a handler raised. Its exception is left pending.
define i1 @loopfold_poll(ptr %watch, i64 %patience) nounwind {{
entry:
  store i64 {WORK_BETWEEN_POLLS}, ptr %watch
  %is_worker.at = getelementptr %Watch, ptr %watch, i32 0, i32 2
  %is_worker = load i1, ptr %is_worker.at
  br i1 %is_worker, label %worker, label %caller
worker:
  %given_up = call i1 @is_given_up()
  ret i1 %given_up
caller:
  %self = call i64 @pthread_self()
  %main = load atomic i64, ptr @main_thread monotonic, align 8
  %is_main = icmp eq i64 %self, %main
  br i1 %is_main, label %clock, label %go_on
clock:
  %turn.at = getelementptr %Watch, ptr %watch, i32 0, i32 1
  %turn = load i64, ptr %turn.at
  %time = call i64 @now()
  %is_first = icmp eq i64 %turn, 0
  br i1 %is_first, label %start_clock, label %compare
start_clock:
  store i64 %time, ptr %turn.at
  br label %go_on
compare:
  %waited = sub i64 %time, %turn
  %early = icmp slt i64 %waited, %patience
  br i1 %early, label %go_on, label %handle
go_on:
  ret i1 false
handle:
  %state = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  %afterwards = call i64 @now()
  store i64 %afterwards, ptr %turn.at
  %raised = icmp ne i32 %status, 0
  ret i1 %raised
}}

declare i32 @Py_AddPendingCall(ptr, ptr)
declare i32 @PyErr_CheckSignals()
"""
