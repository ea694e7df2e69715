-- What can only be said of a run as a whole. It is derived again whenever the run ?1 is extended.

DELETE FROM _gaps WHERE run_id = ?1 AND reason = 'missing';
DELETE FROM _diagnostics WHERE run_id = ?1
    AND kind IN ('cut_input', 'missing_segments', 'no_samples', 'unsampled_cpu_time');

-- The time before the first segment that was given, and between those that do not follow on.
INSERT INTO _gaps
SELECT ?1, coalesce(previous_end_ns, 0), start_ns, 'missing', NULL
FROM (SELECT segment, start_ns,
        lag(segment) OVER by_number AS previous,
        lag(end_ns) OVER by_number AS previous_end_ns,
        lag(ended) OVER by_number AS previous_ended
    FROM _segments WHERE run_id = ?1 WINDOW by_number AS (ORDER BY segment))
WHERE start_ns > coalesce(previous_end_ns, 0)
    AND CASE WHEN previous IS NULL THEN segment > 1 ELSE previous < segment - 1 OR NOT previous_ended END;

INSERT INTO _diagnostics
SELECT ?1, 'missing_segments', '', CASE WHEN max(start_ns) > 0 THEN 'warning' ELSE 'info' END, NULL,
    'Some files of this rotated recording were not given. The view gaps has their time. ' ||
    'Give them too, or add them with --append.'
FROM _gaps WHERE run_id = ?1 AND reason = 'missing' HAVING count(*);

INSERT INTO _diagnostics
SELECT ?1, 'cut_input', '', 'warning', NULL,
    printf('The input is cut short after %.3f s: it is still being written, or the recorder was ' ||
        'killed or ran out of disk. All before that was read.', min(end_ns) / 1e9)
FROM _segments WHERE run_id = ?1 AND NOT ended HAVING count(*);

INSERT INTO _diagnostics
SELECT ?1, 'no_samples', '', 'warning', 0,
    'There are no samples. The program may have been idle, or too short: run it for longer, ' ||
    'raise the rate with -F, or see its waits with --off-cpu.'
WHERE NOT EXISTS (SELECT 1 FROM _events WHERE run_id = ?1 AND samples);

-- CPU time that the kernel counted, less what the samples cover and the lost ones would have.
INSERT INTO _diagnostics
SELECT ?1, 'unsampled_cpu_time', '',
    CASE WHEN missed > 0.1 * counted AND missed > 10 * period AND NOT paused
        THEN 'warning' ELSE 'info' END,
    CAST(round(missed / period) AS INTEGER),
    printf('No sample covers %.0f ms of the %.0f ms of CPU time (%.0f%%). ',
        missed / 1e6, counted / 1e6, 100 * missed / counted) ||
    CASE WHEN paused THEN 'Recording was paused for some of it. ' ELSE '' END ||
    CASE WHEN user_only THEN 'Time in the kernel is not sampled: record as root, or with ' ||
        'CAP_PERFMON, to see it. ' ELSE '' END ||
    'A task that ends within one sampling period is never sampled: raise -F, or record its cgroup. ' ||
    'In a virtual machine, time that the host takes away cannot be sampled either.'
FROM (SELECT counted, period, counted - covered - lost * period AS missed, paused, user_only
    FROM (SELECT
        (SELECT total(cpu_time_ns) FROM _segments WHERE run_id = ?1) AS counted,
        1.0 * weight AS covered,
        coalesce(1.0 * weight / nullif(samples, 0), 1e6) AS period,
        (SELECT total(samples) FROM _gaps WHERE run_id = ?1) AS lost,
        EXISTS (SELECT 1 FROM _gaps WHERE run_id = ?1 AND reason = 'paused') AS paused,
        EXISTS (SELECT 1 FROM _diagnostics WHERE run_id = ?1 AND kind = 'kernel_excluded') AS user_only
    FROM _events WHERE run_id = ?1 AND event = 'cpu'))
WHERE missed > 0.01 * counted AND missed > 2 * period;

-- A few imperfect stacks occur in every recording. From one in twenty, they bend the totals.
UPDATE _diagnostics
SET severity = CASE WHEN samples > 2 AND samples >= 0.05 * coalesce(
    (SELECT samples FROM _events WHERE run_id = ?1 AND event = 'cpu' AND samples),
    (SELECT total(samples) FROM _events WHERE run_id = ?1)) THEN 'warning' ELSE 'info' END
WHERE run_id = ?1
    AND kind IN ('truncated_stacks', 'broken_stacks', 'no_unwind_info', 'no_symbols', 'no_callers');
