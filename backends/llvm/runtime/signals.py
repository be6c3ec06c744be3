"""Letting Python handle a signal, such as Ctrl-C, between the kernels of a long program.

That needs the GIL, which another thread may be slow to give up, so it is done only now and then.
"""

EXPORTS = ("loopfold_next_poll", "loopfold_interrupted")

_NANOSECONDS_BETWEEN_POLLS = 50_000_000

SOURCE = f"""
define void @loopfold_next_poll(ptr %due) nounwind {{
  %time = call i64 @now()
  %later = add i64 %time, {_NANOSECONDS_BETWEEN_POLLS}
  store i64 %later, ptr %due
  ret void
}}

; True if a handler raised, and the exception is then left pending.
define i1 @loopfold_interrupted(ptr %due) nounwind {{
entry:
  %time = call i64 @now()
  %then = load i64, ptr %due
  %early = icmp slt i64 %time, %then
  br i1 %early, label %go_on, label %poll
go_on:
  ret i1 false
poll:
  %state = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  call void @loopfold_next_poll(ptr %due)
  %raised = icmp ne i32 %status, 0
  ret i1 %raised
}}

declare i32 @PyErr_CheckSignals()
"""
