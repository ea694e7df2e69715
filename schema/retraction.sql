-- Takes the segment ?2 out of the run ?1. retraction_scope.sql has run, and the weights of
-- retracted_stacks have been subtracted from the totals.

DELETE FROM _function_totals
WHERE event_id IN (SELECT event_id FROM retracted_stacks) AND total_samples = 0;
DELETE FROM _outer_function_totals
WHERE event_id IN (SELECT event_id FROM retracted_stacks) AND total_samples = 0;
DELETE FROM _line_totals
WHERE event_id IN (SELECT event_id FROM retracted_stacks) AND total_samples = 0;
DELETE FROM _call_edges WHERE event_id IN (SELECT event_id FROM retracted_stacks) AND samples = 0;

UPDATE _events AS e SET
    samples = e.samples - part.samples,
    weight = e.weight - part.weight,
    complete_samples = complete_samples - complete,
    guessed_samples = guessed_samples - guessed,
    unnamed_samples = unnamed_samples - unnamed,
    unsampled_rows = unsampled_rows - unsampled,
    unsampled_weight = e.unsampled_weight - part.unsampled_weight
FROM (SELECT event_id, sum(samples) AS samples, sum(weight) AS weight,
        sum(iif(outcome / 2 = 0, samples, 0)) AS complete,
        sum(iif(outcome % 2, samples, 0)) AS guessed,
        sum(iif(unnamed, samples, 0)) AS unnamed,
        sum(iif(outcome / 2 = 6, samples, 0)) AS unsampled,
        sum(iif(outcome / 2 = 6, weight, 0)) AS unsampled_weight
    FROM retracted_stacks CROSS JOIN _stacks USING (stack_id)
    CROSS JOIN _frames ON frame_id = leaf_frame_id CROSS JOIN _functions USING (function_id)
    GROUP BY event_id) AS part
WHERE e.event_id = part.event_id;

DELETE FROM _events WHERE run_id = ?1 AND samples = 0 AND (SELECT is_whole_run
    OR is_last_of_run AND _events.event_id > (SELECT event_id FROM mark_before) FROM scope);

-- Diagnostics: its part is the difference between the marks.

CREATE TEMP TABLE diagnostic_parts AS
SELECT a.source, a.id, a.kind, a.subject,
    coalesce(a.samples, 0) - coalesce(b.samples, 0) AS samples,
    a.weight - coalesce(b.weight, 0) AS weight,
    b.mark_id IS NULL AS is_new, b.name AS severity, b.detail AS advice,
    b.samples AS earlier_samples
FROM _marked_rows a LEFT JOIN _marked_rows b ON b.mark_id = (SELECT mark_id FROM mark_before)
    AND (b.source, b.id, b.kind, b.subject) = (a.source, a.id, a.kind, a.subject)
WHERE a.mark_id = (SELECT mark_id FROM mark_after);

-- Without marks, its part is counted again from its samples and gaps, as version 1 counted it.
WITH stack_frames AS (
    SELECT s.rowid AS stack, samples, outcome / 2 AS unwind, module, path,
        depth = frame_count - 1 AS is_root, depth = 0 AND unnamed AS is_unnamed_leaf
    FROM scope CROSS JOIN retracted_stacks s CROSS JOIN _stacks k USING (stack_id)
    CROSS JOIN _depths ON depth < frame_count
    CROSS JOIN _frames f ON frame_id = CAST(substr(k.frames, depth * width + 1, width) AS INTEGER) / 2
    CROSS JOIN _functions USING (function_id) LEFT JOIN _modules m ON m.module_id = f.module_id
    WHERE NOT is_marked AND NOT is_whole_run),
run_diagnostics AS (SELECT * FROM _diagnostics WHERE run_id = ?1),
counted (kind, subject, samples) AS (
    SELECT CASE reason WHEN 'lost' THEN 'lost_samples' WHEN 'damaged' THEN 'damaged_input'
        ELSE reason END, '', samples
    FROM scope CROSS JOIN _gaps
    WHERE NOT is_marked AND run_id = ?1 AND end_ns >= from_ns AND end_ns < to_ns
    UNION ALL
    SELECT 'no_symbols', module, samples FROM stack_frames WHERE is_unnamed_leaf
    UNION ALL
    SELECT kind, subject, s.samples FROM (SELECT DISTINCT stack, path, samples FROM stack_frames) s
    JOIN run_diagnostics ON subject = path AND kind IN ('missing_binary', 'unreadable_debug_info')
    UNION ALL
    SELECT kind, subject, s.samples FROM stack_frames s JOIN run_diagnostics d ON d.subject || d.kind = (
        SELECT subject || kind FROM run_diagnostics WHERE CASE unwind
            WHEN 1 THEN kind = 'truncated_stacks'
            WHEN 3 THEN kind = 'no_unwind_info' AND subject = coalesce(module, '')
            WHEN 4 THEN (kind, subject) IN (VALUES ('broken_stacks', coalesce(module, '')), ('mappings_lost', ''))
            WHEN 5 THEN (kind, subject) IN (VALUES ('unsupported_architecture', module), ('no_callers', ''))
            END ORDER BY subject = '', samples DESC LIMIT 1)
    WHERE is_root)
INSERT INTO diagnostic_parts (source, kind, subject, samples, is_new)
SELECT '_diagnostics', kind, subject, min(d.samples, part), d.samples <= part
FROM (SELECT kind, subject, sum(samples) AS part FROM counted GROUP BY 1, 2)
JOIN run_diagnostics d USING (kind, subject) WHERE part;

UPDATE _diagnostic_events AS d SET samples = d.samples - p.samples, weight = d.weight - p.weight
FROM diagnostic_parts p WHERE p.source = '_diagnostic_events'
    AND (d.run_id, d.kind, d.subject, d.event_id) = (?1, p.kind, p.subject, p.id);
DELETE FROM _diagnostic_events WHERE run_id = ?1 AND (samples <= 0 OR (SELECT is_whole_run FROM scope));

UPDATE _diagnostics AS d SET
    samples = iif(d.samples = p.samples, earlier_samples, d.samples - p.samples),
    severity = iif(is_last_of_run AND NOT is_new, p.severity, d.severity),
    advice = iif(is_last_of_run AND NOT is_new, p.advice, d.advice)
FROM scope, diagnostic_parts p
WHERE p.source = '_diagnostics' AND (d.run_id, d.kind, d.subject) = (?1, p.kind, p.subject);
DELETE FROM _diagnostics WHERE run_id = ?1 AND ((SELECT is_whole_run FROM scope)
    OR coalesce(samples, 0) <= 0 AND (kind, subject) IN
        (SELECT kind, subject FROM diagnostic_parts WHERE source = '_diagnostics' AND is_new));

-- Its own rows.

DELETE FROM _samples WHERE sample_id IN retracted_samples;
DELETE FROM _allocations WHERE sample_id IN retracted_samples;
DELETE FROM _arguments WHERE sample_id IN retracted_samples;
DELETE FROM _parameters WHERE parameter_id NOT IN (SELECT parameter_id FROM _arguments);
DELETE FROM _waits WHERE sample_id IN retracted_samples;
DELETE FROM _labels WHERE run_id = ?1 AND (SELECT is_whole_run FROM scope);
DELETE FROM _gaps AS g WHERE run_id = ?1 AND (SELECT CASE WHEN is_marked THEN g.segment = ?2
    ELSE g.segment IS NULL AND g.end_ns >= from_ns AND g.end_ns < to_ns END FROM scope);

-- What began in it goes, unless a later segment carries it on: then it begins there.

CREATE TEMP TABLE its_regions AS
SELECT r.region_id, next_start_ns IS NOT NULL AND coalesce(r.end_ns, to_ns + 1) > to_ns AS goes_on
FROM scope LEFT JOIN mark_before b LEFT JOIN mark_after a CROSS JOIN _regions r
WHERE r.run_id = ?1 AND CASE WHEN is_marked THEN r.region_id > b.region_id AND r.region_id <= a.region_id
    ELSE r.start_ns >= from_ns AND r.start_ns < to_ns END;
DELETE FROM _regions WHERE region_id IN (SELECT region_id FROM its_regions WHERE NOT goes_on);
UPDATE _regions SET start_ns = (SELECT to_ns FROM scope)
WHERE region_id IN (SELECT region_id FROM its_regions WHERE goes_on);

CREATE TEMP TABLE its_threads AS
SELECT t.thread_id
FROM scope LEFT JOIN mark_before b CROSS JOIN _threads t
CROSS JOIN _processes p ON p.process_id = t.process_id
WHERE p.run_id = ?1 AND CASE WHEN is_last_of_run THEN t.thread_id > b.thread_id
    ELSE t.start_ns > previous_end_ns AND t.start_ns < to_ns
        AND (next_start_ns IS NULL OR coalesce(t.end_ns, p.end_ns) <= to_ns)
        AND NOT EXISTS (SELECT 1 FROM _samples s WHERE s.thread_id = t.thread_id)
        AND t.thread_id NOT IN (SELECT waker_thread_id FROM _waits WHERE waker_thread_id NOT NULL)
        AND t.thread_id NOT IN (SELECT thread_id FROM _regions) END;
DELETE FROM _threads WHERE thread_id IN its_threads;
DELETE FROM _former_thread_names WHERE thread_id IN its_threads;

DELETE FROM _processes AS p WHERE run_id = ?1 AND (SELECT
    CASE WHEN is_last_of_run THEN p.process_id > (SELECT process_id FROM mark_before)
    ELSE p.start_ns > previous_end_ns AND p.start_ns < to_ns
        AND (next_start_ns IS NULL OR p.end_ns <= to_ns)
        AND p.process_id NOT IN (SELECT process_id FROM _threads) END FROM scope);
UPDATE _processes SET parent_process_id = NULL
WHERE run_id = ?1 AND parent_process_id NOT IN (SELECT process_id FROM _processes);

-- What it ended is open again, and what it renamed has its earlier name. Not so where a later
-- segment is stored: whatever is open then is taken to be open after that one.

CREATE TEMP TABLE reopened AS SELECT previous_end_ns FROM scope WHERE next_start_ns IS NULL;
CREATE TEMP TABLE run_threads AS
SELECT thread_id FROM _threads JOIN _processes USING (process_id) WHERE run_id = ?1;

UPDATE _allocations SET freed_ns = NULL WHERE freed_ns > (SELECT previous_end_ns FROM reopened)
    AND process_id IN (SELECT process_id FROM _processes WHERE run_id = ?1);
UPDATE _regions SET end_ns = NULL WHERE run_id = ?1 AND end_ns > (SELECT previous_end_ns FROM reopened);
-- A process or thread 0 stands in for unknown ones. It is never open: its end moves on.
UPDATE _processes SET end_ns = iif(pid = 0, previous_end_ns, NULL)
FROM reopened WHERE run_id = ?1 AND end_ns > previous_end_ns;
UPDATE _threads AS t SET
    end_ns = iif(end_ns > previous_end_ns, iif(tid = 0, previous_end_ns, NULL), end_ns),
    thread = coalesce((SELECT thread FROM _former_thread_names n
        WHERE n.thread_id = t.thread_id AND n.end_ns > previous_end_ns ORDER BY n.end_ns LIMIT 1), thread)
FROM reopened WHERE thread_id IN run_threads AND coalesce(end_ns > previous_end_ns, TRUE);
DELETE FROM _former_thread_names
WHERE thread_id IN run_threads AND end_ns > (SELECT previous_end_ns FROM reopened);

-- The mark also knows of what happened at the very moment of the rotation.
CREATE TEMP TABLE was_open AS
SELECT source, id, name, detail, end_ns
FROM scope CROSS JOIN mark_before CROSS JOIN _marked_rows USING (mark_id) WHERE is_last_of_run;
UPDATE _regions SET end_ns = NULL WHERE region_id IN (SELECT id FROM was_open WHERE source = '_regions');
UPDATE _processes SET end_ns = was_open.end_ns, process = name, command = detail
FROM was_open WHERE source = '_processes' AND process_id = id;
UPDATE _threads SET end_ns = was_open.end_ns, thread = name
FROM was_open WHERE source = '_threads' AND thread_id = id;

-- Its names and stacks, if nothing else can be using them.

CREATE TEMP TABLE kept AS SELECT b.* FROM scope CROSS JOIN mark_before b WHERE is_last_of_all;
DELETE FROM _stacks WHERE stack_id > (SELECT stack_id FROM kept);
DELETE FROM _depths WHERE depth > (SELECT depth FROM kept);
DELETE FROM _frames WHERE frame_id > (SELECT frame_id FROM kept);
DELETE FROM _functions WHERE function_id > (SELECT function_id FROM kept);
DELETE FROM _symbols WHERE symbol_id > (SELECT symbol_id FROM kept);
DELETE FROM _files WHERE file_id > (SELECT file_id FROM kept);
DELETE FROM _modules WHERE module_id > (SELECT module_id FROM kept);
DELETE FROM _digests WHERE first_id + length(digests) / 4 - 1 > (SELECT CASE source
    WHEN '_stacks' THEN stack_id WHEN '_frames' THEN frame_id WHEN '_functions' THEN function_id
    WHEN '_symbols' THEN symbol_id WHEN '_files' THEN file_id ELSE module_id END FROM kept);

-- Later marks describe a database that had this segment.
UPDATE _marks SET all_segments = NULL, run_segments = iif(run_id = ?1, NULL, run_segments)
WHERE mark_id > coalesce((SELECT mark_id FROM mark_before), 0);
DELETE FROM _marked_rows WHERE mark_id IN (SELECT mark_id FROM _marks WHERE run_id = ?1 AND segment = ?2);
DELETE FROM _marks WHERE run_id = ?1 AND segment = ?2;
DELETE FROM _segments WHERE run_id = ?1 AND segment = ?2;

DROP TABLE temp.mark_before;
DROP TABLE temp.mark_after;
DROP TABLE temp.scope;
DROP TABLE temp.retracted_samples;
DROP TABLE temp.retracted_stacks;
DROP TABLE temp.diagnostic_parts;
DROP TABLE temp.its_regions;
DROP TABLE temp.its_threads;
DROP TABLE temp.reopened;
DROP TABLE temp.run_threads;
DROP TABLE temp.was_open;
DROP TABLE temp.kept;
