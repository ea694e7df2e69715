CREATE INDEX IF NOT EXISTS _samples_by_stack ON _samples (stack_id);
CREATE INDEX IF NOT EXISTS _samples_by_thread ON _samples (thread_id, time_ns);
CREATE INDEX IF NOT EXISTS _functions_by_name ON _functions (function);
