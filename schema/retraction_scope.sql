-- Works out what belongs to the segment ?2 of the run ?1, for retraction.sql.
--
-- Its marks say so exactly, for as long as its run has the segments that it had then. Otherwise,
-- and in a database of version 1, its time says so.

CREATE TEMP TABLE mark_before AS
SELECT * FROM _marks WHERE run_id = ?1 AND segment = ?2 AND NOT is_after;
CREATE TEMP TABLE mark_after AS
SELECT * FROM _marks WHERE run_id = ?1 AND segment = ?2 AND is_after;

CREATE TEMP TABLE scope AS
WITH others AS (
    SELECT count(*) AS run_segments,
        max(end_ns) FILTER (WHERE segment < ?2) AS previous_end_ns,
        min(start_ns) FILTER (WHERE segment > ?2) AS next_start_ns
    FROM _segments WHERE run_id = ?1 AND segment <> ?2)
SELECT coalesce(previous_end_ns, -1) AS previous_end_ns, next_start_ns,
    -- Its time is from from_ns to before to_ns.
    CASE WHEN previous_end_ns IS NULL THEN -1 << 62 ELSE s.start_ns END AS from_ns,
    coalesce(next_start_ns, 1 << 62) AS to_ns,
    b.mark_id IS NOT NULL AS is_marked,
    others.run_segments = 0 AS is_whole_run,
    next_start_ns IS NULL AND b.run_segments IS others.run_segments AS is_last_of_run,
    b.all_segments IS (SELECT count(*) - 1 FROM _segments) AS is_last_of_all
FROM others JOIN _segments s ON (s.run_id, s.segment) = (?1, ?2) LEFT JOIN mark_before b;

CREATE TEMP TABLE retracted_samples (sample_id INTEGER PRIMARY KEY);
INSERT INTO retracted_samples
SELECT s.sample_id FROM mark_before b CROSS JOIN mark_after a CROSS JOIN _samples s
WHERE s.sample_id > b.sample_id AND s.sample_id <= a.sample_id AND s.run_id = ?1
UNION ALL
SELECT sample_id FROM scope CROSS JOIN _samples
WHERE NOT is_marked AND run_id = ?1 AND time_ns >= from_ns AND time_ns < to_ns;

CREATE TEMP TABLE retracted_stacks AS
SELECT event_id, stack_id, outcome, count(*) AS samples, sum(weight) AS weight
FROM retracted_samples CROSS JOIN _samples USING (sample_id) GROUP BY 1, 2, 3;
