-- What one thread did in one window of time.
--   :thread     its name or tid (default: the busiest)
--   :from, :to  seconds from the start (default: from 0, for one second)
--   :run        default: the last
WITH
    run AS (SELECT coalesce(:run, max(run_id)) AS run_id FROM runs),
    chosen AS (
        SELECT thread_id FROM threads JOIN processes USING (process_id)
        WHERE run_id IN run AND CASE
            WHEN :thread IS NOT NULL THEN tid = :thread OR thread_id IN (
                SELECT thread_id FROM cpu_samples WHERE thread = :thread)
            ELSE thread_id = (SELECT thread_id FROM cpu_samples WHERE run_id IN run
                GROUP BY thread_id ORDER BY sum(weight) DESC LIMIT 1)
        END)
SELECT thread, tid, function, module, round(sum(ms), 1) AS ms
FROM cpu_samples
WHERE thread_id IN chosen
    AND time_ns >= coalesce(:from, 0) * 1e9 AND time_ns < coalesce(:to, coalesce(:from, 0) + 1) * 1e9
GROUP BY thread_id, thread, function_id
ORDER BY ms DESC, function
LIMIT 20;
