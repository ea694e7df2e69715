CREATE INDEX IF NOT EXISTS _samples_by_stack ON _samples (stack_id);
CREATE INDEX IF NOT EXISTS _samples_by_thread ON _samples (thread_id, time_ns);
CREATE INDEX IF NOT EXISTS _functions_by_name ON _functions (function);

-- What a later segment may carry on. A process or thread 0 stands in for unknown ones.
CREATE INDEX IF NOT EXISTS _open_processes ON _processes (run_id) WHERE end_ns IS NULL OR pid = 0;
CREATE INDEX IF NOT EXISTS _open_threads ON _threads (process_id) WHERE end_ns IS NULL OR tid = 0;
CREATE INDEX IF NOT EXISTS _open_regions ON _regions (run_id) WHERE end_ns IS NULL;
CREATE INDEX IF NOT EXISTS _live_allocations ON _allocations (process_id) WHERE freed_ns IS NULL;

-- Without statistics the planner takes every table to be huge, and may walk all stacks once for
-- each row of a small one. Typical sizes serve as well as true ones, and cost nothing to gather.
ANALYZE sqlite_master;
INSERT INTO sqlite_stat1
SELECT * FROM (VALUES
    ('_runs', NULL, '2'),
    ('_events', NULL, '4'),
    ('_modules', NULL, '50'),
    ('_processes', NULL, '100'),
    ('_threads', NULL, '100'),
    ('_depths', NULL, '200'),
    ('_functions', '_functions_by_name', '10000 1'),
    ('_frames', NULL, '50000'),
    ('_stacks', NULL, '100000'),
    ('_samples', '_samples_by_stack', '200000 2'),
    ('_samples', '_samples_by_thread', '200000 2000 1'),
    ('_function_totals', '_function_totals', '20000 5000 1'),
    ('_outer_function_totals', '_outer_function_totals', '20000 5000 1'),
    ('_line_totals', '_line_totals', '80000 20000 4 4 1'),
    ('_call_edges', '_call_edges', '60000 15000 3 1'))
WHERE NOT EXISTS (SELECT 1 FROM sqlite_stat1 WHERE tbl = '_stacks');
