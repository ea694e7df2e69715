-- Two runs compared, by each function's own CPU time. Put both into one database with
-- `sp-analyze before.bin after.bin`. `sp-analyze diff` also says which changes are more than noise.
--   :before, :after   run ids (default: the first and the last)
WITH
    sides AS (SELECT coalesce(:before, min(run_id)) AS old, coalesce(:after, max(run_id)) AS new FROM runs),
    -- By name, as a function has another function_id in another build.
    costs AS (
        SELECT function,
            total(self) FILTER (WHERE run_id = old) / 1e6 AS before_ms,
            total(self) FILTER (WHERE run_id = new) / 1e6 AS after_ms
        FROM sides, function_totals
        WHERE event = 'cpu' AND run_id IN (old, new) AND self > 0
        GROUP BY function)
SELECT function, round(before_ms, 1) AS before_ms, round(after_ms, 1) AS after_ms,
    round(after_ms - before_ms, 1) AS change_ms
FROM costs
ORDER BY abs(change_ms) DESC, function
LIMIT 20;
