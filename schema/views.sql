-- The public interface. Looked-up columns are scalar subqueries, which cost nothing when unused.

CREATE VIEW runs AS
SELECT run_id, recording_id, source, command, started_at,
    (SELECT max(end_ns) FROM _segments s WHERE s.run_id = r.run_id) AS duration_ns,
    host, kernel, arch, backend, stack_size, scrubbed,
    (SELECT coalesce(sum(samples), 0) FROM _events e WHERE e.run_id = r.run_id) AS samples,
    (SELECT coalesce(sum(samples), 0) FROM _gaps g WHERE g.run_id = r.run_id) AS lost_samples,
    (SELECT sum(cpu_time_ns) FROM _segments s WHERE s.run_id = r.run_id) AS cpu_time_ns,
    (SELECT min(ended AND NOT damaged) AND count(*) = max(segment) - min(segment) + 1
        FROM _segments s WHERE s.run_id = r.run_id) AS intact,
    exit_status
FROM _runs r;

CREATE VIEW labels AS SELECT run_id, key, value FROM _labels;

CREATE VIEW events AS
SELECT run_id, event, unit, samples, weight, complete_samples, guessed_samples, unnamed_samples,
    unsampled_rows, unsampled_weight
FROM _events;

CREATE VIEW processes AS
SELECT process_id, run_id, pid, parent_process_id, process, command, start_ns,
    coalesce(end_ns, (SELECT max(s.end_ns) FROM _segments s WHERE s.run_id = p.run_id)) AS end_ns
FROM _processes p;

CREATE VIEW threads AS
SELECT thread_id, process_id, tid, thread, start_ns,
    coalesce(end_ns, (SELECT p.end_ns FROM processes p WHERE p.process_id = t.process_id)) AS end_ns
FROM _threads t;

CREATE VIEW modules AS SELECT module_id, module, path, build_id, symbols_from FROM _modules;

CREATE VIEW functions AS
SELECT function_id, function, signature, module_id,
    (SELECT module FROM _modules m WHERE m.module_id = f.module_id) AS module,
    (SELECT file FROM _files n WHERE n.file_id = f.file_id) AS file,
    line
FROM _functions f;

CREATE VIEW _named_frames AS
SELECT frame_id, function_id,
    (SELECT function FROM _functions n WHERE n.function_id = f.function_id) AS function,
    (SELECT function FROM _functions n WHERE n.function_id = f.outer_function_id) AS outer_function,
    (SELECT symbol FROM _symbols n WHERE n.symbol_id = f.symbol_id) AS symbol,
    (SELECT file FROM _files n WHERE n.file_id = f.file_id) AS file,
    line, inlined, module_id,
    (SELECT module FROM _modules n WHERE n.module_id = f.module_id) AS module,
    address,
    CASE kind WHEN 0 THEN 'user' WHEN 1 THEN 'kernel' WHEN 2 THEN 'jit' ELSE 'python' END AS kind
FROM _frames f;

CREATE VIEW _leaves AS
SELECT k.stack_id, f.* FROM _stacks k CROSS JOIN _named_frames f ON f.frame_id = k.leaf_frame_id;

CREATE VIEW samples AS
SELECT sample_id, run_id, time_ns,
    (SELECT process_id FROM _threads t WHERE t.thread_id = s.thread_id) AS process_id,
    thread_id,
    (SELECT pid FROM _threads t CROSS JOIN _processes p USING (process_id)
        WHERE t.thread_id = s.thread_id) AS pid,
    (SELECT tid FROM _threads t WHERE t.thread_id = s.thread_id) AS tid,
    (SELECT process FROM _threads t CROSS JOIN _processes p USING (process_id)
        WHERE t.thread_id = s.thread_id) AS process,
    coalesce((SELECT thread FROM _former_thread_names n
            WHERE n.thread_id = s.thread_id AND n.end_ns > s.time_ns ORDER BY n.end_ns LIMIT 1),
        (SELECT thread FROM _threads t WHERE t.thread_id = s.thread_id)) AS thread,
    cpu,
    (SELECT event FROM _events e WHERE e.event_id = s.event_id) AS event,
    weight, stack_id,
    CASE outcome / 2 WHEN 0 THEN 'complete' WHEN 1 THEN 'truncated' WHEN 2 THEN 'missing_binary'
        WHEN 3 THEN 'no_unwind_info' WHEN 4 THEN 'broken' WHEN 6 THEN 'unsampled'
        ELSE 'unknown' END AS unwind,
    outcome % 2 AS guessed,
    region_id,
    (SELECT name FROM _regions r WHERE r.region_id = s.region_id) AS region,
    (SELECT function_id FROM _leaves l WHERE l.stack_id = s.stack_id) AS function_id,
    (SELECT function FROM _leaves l WHERE l.stack_id = s.stack_id) AS function,
    (SELECT outer_function FROM _leaves l WHERE l.stack_id = s.stack_id) AS outer_function,
    (SELECT file FROM _leaves l WHERE l.stack_id = s.stack_id) AS file,
    (SELECT line FROM _leaves l WHERE l.stack_id = s.stack_id) AS line,
    (SELECT module FROM _leaves l WHERE l.stack_id = s.stack_id) AS module
FROM _samples s;

CREATE VIEW cpu_samples AS SELECT *, weight / 1e6 AS ms FROM samples WHERE event = 'cpu';

-- A frame can be reached from its stack, but not the other way. CROSS JOIN would say so, but would
-- also pin these three behind whatever a query names first.
CREATE VIEW stack_frames AS
SELECT k.stack_id, d.depth, function_id, function, outer_function, symbol, file, line, inlined,
    CAST(substr(k.frames, (d.depth + 1) * k.width, 1) AS INTEGER) % 2 AS repeated,
    module_id, module, address, kind
FROM _stacks k
JOIN _depths d ON d.depth < k.frame_count
JOIN _named_frames f
    ON f.frame_id = CAST(substr(k.frames, d.depth * k.width + 1, k.width) AS INTEGER) / 2;

-- Walking _depths upward from 0 and indexing from the root end gives root first without a sort.
CREATE VIEW stacks AS
SELECT stack_id,
    (SELECT group_concat(replace(replace(replace(n.function, ';', ':'), char(10), ' '), char(13), ' '), ';')
        FROM _depths d
        CROSS JOIN _frames f ON f.frame_id =
            CAST(substr(k.frames, (k.frame_count - 1 - d.depth) * k.width + 1, k.width) AS INTEGER) / 2
        CROSS JOIN _functions n ON n.function_id = f.function_id
        WHERE d.depth < k.frame_count) AS folded
FROM _stacks k;

CREATE VIEW function_totals AS
SELECT e.run_id, e.event, t.function_id,
    (SELECT function FROM _functions f WHERE f.function_id = t.function_id) AS function,
    (SELECT module FROM functions f WHERE f.function_id = t.function_id) AS module,
    self, total, self_samples, total_samples
FROM _events e JOIN _function_totals t USING (event_id);

CREATE VIEW outer_function_totals AS
SELECT e.run_id, e.event, t.function_id,
    (SELECT function FROM _functions f WHERE f.function_id = t.function_id) AS function,
    (SELECT module FROM functions f WHERE f.function_id = t.function_id) AS module,
    self, total, self_samples, total_samples
FROM _events e JOIN _outer_function_totals t USING (event_id);

CREATE VIEW line_totals AS
SELECT e.run_id, e.event, t.function_id,
    (SELECT function FROM _functions f WHERE f.function_id = t.function_id) AS function,
    (SELECT module FROM functions f WHERE f.function_id = t.function_id) AS module,
    (SELECT file FROM _files n WHERE n.file_id = t.file_id) AS file,
    nullif(t.line, 0) AS line,
    self, total, self_samples, total_samples
FROM _events e JOIN _line_totals t USING (event_id);

CREATE VIEW call_edges AS
SELECT e.run_id, e.event, caller_id, callee_id,
    (SELECT function FROM _functions f WHERE f.function_id = t.caller_id) AS caller,
    (SELECT function FROM _functions f WHERE f.function_id = t.callee_id) AS callee,
    t.weight, t.samples
FROM _events e JOIN _call_edges t USING (event_id);

-- A sample or two say little of an event.
CREATE VIEW _diagnostic_shares AS
SELECT a.run_id, kind, subject, event, round(1.0 * a.weight / e.weight, 4) AS share,
    a.samples > 2 AS is_telling
FROM _diagnostic_events a JOIN _events e USING (event_id) WHERE e.weight;

CREATE VIEW diagnostics AS
SELECT run_id, severity, kind, nullif(subject, '') AS subject, samples, advice,
    (SELECT event FROM _diagnostic_shares a
        WHERE (a.run_id, a.kind, a.subject) = (d.run_id, d.kind, d.subject)
        ORDER BY is_telling DESC, share DESC, event LIMIT 1) AS event,
    (SELECT share FROM _diagnostic_shares a
        WHERE (a.run_id, a.kind, a.subject) = (d.run_id, d.kind, d.subject)
        ORDER BY is_telling DESC, share DESC, event LIMIT 1) AS share
FROM _diagnostics d;

CREATE VIEW gaps AS SELECT run_id, start_ns, end_ns, reason, samples FROM _gaps;

CREATE VIEW allocations AS
SELECT a.sample_id, s.run_id, s.time_ns, a.process_id, s.stack_id, a.size, s.weight, a.freed_ns
FROM _allocations a JOIN _samples s USING (sample_id);

CREATE VIEW waits AS
SELECT sample_id, s.run_id, thread_id, stack_id, time_ns AS start_ns,
    time_ns + blocked_ns AS woken_ns, time_ns + coalesce(length_ns, s.weight) AS end_ns,
    CASE reason WHEN 1 THEN 'other' WHEN 2 THEN 'lock' WHEN 3 THEN 'sleep' WHEN 4 THEN 'disk'
        WHEN 5 THEN 'network' WHEN 6 THEN 'pipe' WHEN 7 THEN 'poll' WHEN 8 THEN 'child'
        WHEN 9 THEN 'signal' WHEN 10 THEN 'terminal' WHEN 11 THEN 'io' WHEN 12 THEN 'memory'
        WHEN 13 THEN 'stopped' WHEN 14 THEN 'file_lock' ELSE 'unknown' END AS reason,
    object, waker_thread_id, waker_stack_id
FROM _samples s LEFT JOIN _waits w USING (sample_id)
WHERE event_id IN (SELECT event_id FROM _events WHERE event = 'off-cpu');

CREATE VIEW _described_arguments AS
SELECT sample_id, depth, position, name, type, kind, is_signed, moment, enumerator,
    (SELECT function_id FROM _samples s CROSS JOIN _stacks k USING (stack_id) CROSS JOIN _frames
        ON frame_id = CAST(substr(k.frames, a.depth * k.width + 1, k.width) AS INTEGER) / 2
        WHERE s.sample_id = a.sample_id) AS function_id,
    CASE WHEN moment THEN coalesce(bits, 1 << 63) END AS bits
FROM _arguments a CROSS JOIN _parameters USING (parameter_id);

-- SQLite has no unsigned integers, and sorts text after every number.
CREATE VIEW argument_values AS
SELECT sample_id, depth, function_id,
    (SELECT function FROM _functions f WHERE f.function_id = a.function_id) AS function,
    name, type,
    coalesce(enumerator, CASE WHEN bits < 0 AND NOT is_signed THEN printf('%u', bits) ELSE bits END) AS value,
    CASE kind WHEN 1 THEN 'boolean' WHEN 2 THEN 'enum' WHEN 3 THEN 'pointer' ELSE 'integer' END AS kind,
    CASE moment WHEN 1 THEN 'call' WHEN 2 THEN 'sample' END AS moment
FROM _described_arguments a;

CREATE VIEW regions AS
SELECT region_id, parent_region_id, run_id, thread_id, name, path, depth, start_ns,
    coalesce(end_ns, (SELECT t.end_ns FROM threads t WHERE t.thread_id = r.thread_id)) AS end_ns
FROM _regions r;
