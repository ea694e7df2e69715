-- The public interface, which docs/fleet-tables.md describes. A name that starts with _ is the
-- committed rows of a table, and still has those of the segments that were replaced.

CREATE OR REPLACE TEMP VIEW _replaced AS
SELECT replaces AS segment_id, true AS is_replaced FROM _files WHERE replaces IS NOT NULL;

CREATE OR REPLACE TEMP VIEW files AS
SELECT path, size, modified, if(is_replaced, 'replaced', state) AS state, reason, segment_id,
    recording_id, segment, samples
FROM (SELECT *, max(ingest) OVER (PARTITION BY path) AS last_ingest FROM _files)
LEFT JOIN _replaced USING (segment_id)
WHERE state <> 'failed' OR ingest = last_ingest;

CREATE OR REPLACE TEMP VIEW _current AS SELECT * FROM _segments LEFT ANTI JOIN _replaced USING (segment_id);

CREATE OR REPLACE TEMP VIEW segments AS
SELECT * EXCEPT (events, processes, gaps, diagnostics, ingest) FROM _current;

CREATE OR REPLACE TEMP VIEW runs AS
SELECT run_id, recording_id, min_by(source, segment) AS source, max(command) AS command,
    min(started_at) AS started_at, max(end_ns) AS duration_ns, max(host) AS host,
    max_by(labels, size(labels)) AS labels, max(kernel) AS kernel, max(arch) AS arch,
    max(backend) AS backend, sum(samples) AS samples, sum(lost_samples) AS lost_samples,
    sum(cpu_time_ns) AS cpu_time_ns, every(intact) AND count(*) = max(segment) - min(segment) + 1 AS intact
FROM _current GROUP BY run_id, recording_id;

CREATE OR REPLACE TEMP VIEW labels AS SELECT run_id, explode(labels) AS (key, value) FROM runs;

CREATE OR REPLACE TEMP VIEW events AS
SELECT run_id, event, unit, sum(samples) AS samples, sum(weight) AS weight,
    sum(complete_samples) AS complete_samples, sum(unnamed_samples) AS unnamed_samples,
    sum(unsampled_rows) AS unsampled_rows, sum(unsampled_weight) AS unsampled_weight
FROM (SELECT run_id, inline(events) FROM _current) GROUP BY run_id, event, unit;

CREATE OR REPLACE TEMP VIEW processes AS
SELECT process_id, run_id, pid, max_by(process, segment) AS process, max(command) AS command
FROM (SELECT run_id, segment, inline(processes) FROM _current) GROUP BY process_id, run_id, pid;

CREATE OR REPLACE TEMP VIEW gaps AS
SELECT run_id, host, day, inline(gaps) FROM _current
UNION ALL
SELECT run_id, host, day, previous_end_ns, start_ns, 'missing', NULL
FROM (SELECT *, lag(segment) OVER by_number AS previous, lag(end_ns) OVER by_number AS previous_end_ns
    FROM _current WINDOW by_number AS (PARTITION BY run_id ORDER BY segment))
WHERE previous < segment - 1;

CREATE OR REPLACE TEMP VIEW diagnostics AS
SELECT run_id, segment_id, host, labels, day, inline(diagnostics) FROM _current;

CREATE OR REPLACE TEMP VIEW functions AS SELECT * EXCEPT (ingest) FROM _functions;

CREATE OR REPLACE TEMP VIEW samples AS
SELECT s.* EXCEPT (ingest), function, module
FROM _samples s
LEFT ANTI JOIN _replaced r ON r.segment_id = s.segment_id
LEFT JOIN _functions f ON f.function_id = s.function_id;

CREATE OR REPLACE TEMP VIEW cpu_samples AS SELECT *, weight / 1e6 AS ms FROM samples WHERE event = 'cpu';

CREATE OR REPLACE TEMP VIEW stack_frames AS
SELECT stack_id, depth, function_id, function, module, inlined[depth] AS inlined,
    array_position(function_ids, function_id) <= depth AS repeated
FROM (SELECT *, posexplode(function_ids) AS (depth, function_id) FROM _stacks)
JOIN _functions USING (function_id);

CREATE OR REPLACE TEMP VIEW stacks AS
SELECT stack_id,
    array_join(sort_array(collect_list(struct(depth, translate(function, ';\n\r', ':  ') AS name)),
        false).name, ';') AS folded
FROM stack_frames GROUP BY stack_id;

CREATE OR REPLACE TEMP VIEW _stack_totals AS
SELECT run_id, event, weight, samples, function_ids
FROM (SELECT run_id, event, stack_id, sum(weight) AS weight, count(*) AS samples
    FROM _samples LEFT ANTI JOIN _replaced USING (segment_id) GROUP BY run_id, event, stack_id)
JOIN _stacks USING (stack_id);

CREATE OR REPLACE TEMP VIEW function_totals AS
SELECT run_id, event, function_id, function, module, self, total, self_samples, total_samples
FROM (SELECT run_id, event, function_id, sum(if(place = 0, weight, 0)) AS self, sum(weight) AS total,
        sum(if(place = 0, samples, 0)) AS self_samples, sum(samples) AS total_samples
    FROM (SELECT *, posexplode(array_distinct(function_ids)) AS (place, function_id) FROM _stack_totals)
    GROUP BY run_id, event, function_id)
JOIN _functions USING (function_id);

CREATE OR REPLACE TEMP VIEW call_edges AS
SELECT run_id, event, caller_id, callee_id, a.function AS caller, b.function AS callee, weight, samples
FROM (SELECT run_id, event, caller_id, callee_id, sum(weight) AS weight, sum(samples) AS samples
    FROM (SELECT *, inline(array_distinct(transform(slice(function_ids, 2, size(function_ids)),
        (caller, depth) -> struct(caller AS caller_id, function_ids[depth] AS callee_id))))
        FROM _stack_totals)
    GROUP BY run_id, event, caller_id, callee_id)
JOIN _functions a ON a.function_id = caller_id
JOIN _functions b ON b.function_id = callee_id;
