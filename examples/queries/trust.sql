-- Can I trust this profile? A row for each run and event.
-- A good one is intact, has no warnings, and has 100 or close to it in whole_stacks_pct and
-- cpu_covered_pct. For what to do about a warning: SELECT * FROM diagnostics.
WITH taken AS (
    SELECT *, samples - unsampled_rows AS taken,
        sum(samples - unsampled_rows) OVER (PARTITION BY run_id) AS taken_in_run
    FROM events)
SELECT r.run_id, e.event, e.taken AS samples,
    round(100.0 * e.complete_samples / e.taken, 1) AS whole_stacks_pct,
    round(100.0 * e.guessed_samples / e.taken, 1) AS guessed_pct,
    round(100.0 * e.unnamed_samples / e.taken, 1) AS unnamed_pct,
    round(100.0 * r.lost_samples / (e.taken_in_run + r.lost_samples), 1) AS lost_pct,
    CASE e.event WHEN 'cpu' THEN round(100.0 * (e.weight - e.unsampled_weight) / r.cpu_time_ns, 1)
        END AS cpu_covered_pct,
    r.intact,
    (SELECT group_concat(DISTINCT kind) FROM diagnostics d
        WHERE d.run_id = r.run_id AND severity = 'warning') AS warnings
FROM runs r
LEFT JOIN taken e ON e.run_id = r.run_id
ORDER BY r.run_id, e.event;
