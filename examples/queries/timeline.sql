-- The top function of each 100 ms, which shows a program's phases.
--   :step   milliseconds a row (default: 100)
--   :run    default: the last
WITH
    slots AS (
        SELECT CAST(time_ns / 1e6 / coalesce(:step, 100) AS INTEGER) AS slot, function_id, ms
        FROM cpu_samples
        WHERE run_id = coalesce(:run, (SELECT max(run_id) FROM runs))
        -- LIMIT -1 has SQLite compute this once, and not at each use.
        LIMIT -1),
    costs AS (SELECT slot, function_id, sum(ms) AS ms FROM slots GROUP BY slot, function_id),
    -- Beside max(), SQLite takes function_id from the row that has the maximum.
    tops AS (SELECT slot, function_id, max(ms) AS ms, sum(ms) AS all_ms FROM costs GROUP BY slot)
SELECT slot * coalesce(:step, 100) AS start_ms, function, module,
    round(ms, 1) AS ms, round(all_ms, 1) AS all_ms
FROM tops JOIN functions USING (function_id)
ORDER BY slot;
