-- Fills in the newest row of _marks, which has only its run, segment and is_after so far.

UPDATE _marks AS m SET
    all_segments = (SELECT count(*) FROM _segments s
        WHERE (s.run_id, s.segment) <> (m.run_id, m.segment)),
    run_segments = (SELECT count(*) FROM _segments s
        WHERE s.run_id = m.run_id AND s.segment <> m.segment),
    sample_id = (SELECT coalesce(max(sample_id), 0) FROM _samples),
    region_id = (SELECT coalesce(max(region_id), 0) FROM _regions),
    event_id = (SELECT coalesce(max(event_id), 0) FROM _events),
    process_id = (SELECT coalesce(max(process_id), 0) FROM _processes),
    thread_id = (SELECT coalesce(max(thread_id), 0) FROM _threads),
    module_id = (SELECT coalesce(max(module_id), 0) FROM _modules),
    file_id = (SELECT coalesce(max(file_id), 0) FROM _files),
    symbol_id = (SELECT coalesce(max(symbol_id), 0) FROM _symbols),
    function_id = (SELECT coalesce(max(function_id), 0) FROM _functions),
    frame_id = (SELECT coalesce(max(frame_id), 0) FROM _frames),
    stack_id = (SELECT coalesce(max(stack_id), 0) FROM _stacks),
    depth = (SELECT coalesce(max(depth), -1) FROM _depths)
WHERE mark_id = (SELECT max(mark_id) FROM _marks);

WITH m AS (SELECT mark_id, run_id, is_after FROM _marks ORDER BY mark_id DESC LIMIT 1)
INSERT INTO _marked_rows
SELECT mark_id, '_diagnostics', 0, kind, subject, severity, advice, samples, NULL, NULL
FROM m CROSS JOIN _diagnostics USING (run_id)
UNION ALL
SELECT mark_id, '_diagnostic_events', event_id, kind, subject, NULL, NULL, samples, weight, NULL
FROM m CROSS JOIN _diagnostic_events USING (run_id)
UNION ALL
SELECT mark_id, '_processes', process_id, '', '', process, command, NULL, NULL, end_ns
FROM m CROSS JOIN _processes USING (run_id) WHERE NOT is_after AND (end_ns IS NULL OR pid = 0)
UNION ALL
SELECT mark_id, '_threads', thread_id, '', '', thread, NULL, NULL, NULL, t.end_ns
FROM m CROSS JOIN _processes p USING (run_id) CROSS JOIN _threads t USING (process_id)
WHERE NOT is_after AND (p.end_ns IS NULL OR pid = 0) AND (t.end_ns IS NULL OR tid = 0)
UNION ALL
SELECT mark_id, '_regions', region_id, '', '', NULL, NULL, NULL, NULL, NULL
FROM m CROSS JOIN _regions USING (run_id) WHERE NOT is_after AND end_ns IS NULL;

-- Gaps have no id, so the segment's own get its number.
UPDATE _gaps AS g SET segment = CASE
    WHEN NOT is_after THEN -1
    WHEN g.segment IS NULL AND reason <> 'missing' THEN m.segment END
FROM (SELECT run_id, segment, is_after FROM _marks ORDER BY mark_id DESC LIMIT 1) AS m
WHERE g.run_id = m.run_id AND coalesce(g.segment, -1) = -1;
