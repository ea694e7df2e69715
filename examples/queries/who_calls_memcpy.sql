-- Who calls memcpy? In glibc, memcpy and memmove are one piece of code, so this asks for both.
--   :function   another function to ask about
WITH wanted AS (
    SELECT function_id FROM functions
    WHERE function IN (coalesce(:function, 'memcpy'), coalesce(:function, 'memmove')))
SELECT caller, f.module, f.file,
    round(sum(weight) / 1e6, 1) AS ms,
    round(100.0 * sum(weight) / sum(sum(weight)) OVER (), 1) AS pct
FROM call_edges e
JOIN functions f ON f.function_id = e.caller_id
WHERE event = 'cpu' AND callee_id IN wanted AND caller_id NOT IN wanted
GROUP BY caller_id
ORDER BY ms DESC, caller
LIMIT 20;
