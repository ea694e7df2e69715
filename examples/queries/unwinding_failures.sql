-- Where unwinding fails, and why: the last frame that was found in each CPU sample whose stack is
-- not whole. docs/schema.md explains the values of `unwind`.
WITH failed AS (
    SELECT unwind, stack_id, count(*) AS samples,
        (SELECT depth FROM stack_frames f WHERE f.stack_id = s.stack_id
            ORDER BY depth DESC LIMIT 1) AS depth
    FROM cpu_samples s
    WHERE unwind NOT IN ('complete', 'unsampled')
    GROUP BY stack_id, unwind)
SELECT unwind, module, function,
    sum(samples) AS samples,
    round(100.0 * sum(samples) / (SELECT sum(samples) FROM events WHERE event = 'cpu'), 1)
        AS pct_of_all,
    max(s.depth) + 1 AS most_frames
FROM failed s
CROSS JOIN stack_frames f ON f.stack_id = s.stack_id AND f.depth = s.depth
GROUP BY unwind, function_id
ORDER BY samples DESC, function
LIMIT 20;
