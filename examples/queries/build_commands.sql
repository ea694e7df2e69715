-- The costliest commands of a build, such as `sp-rec make -j8`. cpu_ms is a process's own time,
-- without its children's, and wall_ms is how long it lived.
WITH
    by_thread AS (SELECT process_id, sum(ms) AS ms FROM cpu_samples GROUP BY thread_id),
    costs AS (SELECT process_id, sum(ms) AS ms FROM by_thread GROUP BY process_id)
SELECT round(ms, 1) AS cpu_ms,
    round(100 * ms / sum(ms) OVER (), 1) AS pct,
    round((end_ns - start_ns) / 1e6, 1) AS wall_ms,
    pid, process, command
FROM costs JOIN processes USING (process_id)
ORDER BY ms DESC, process_id
LIMIT 20;
