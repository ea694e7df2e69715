-- The hottest lines of my own source tree. Time in a library or the kernel is charged to the
-- nearest line of mine that led to it.
--   :root   the directory of my sources (default: anywhere but the usual places of libraries)
WITH
    mine AS (
        SELECT DISTINCT function_id, file FROM line_totals
        WHERE CASE
            WHEN :root IS NOT NULL THEN instr(file, rtrim(:root, '/') || '/') = 1
            ELSE file GLOB '/*' AND file NOT GLOB '/rustc/*'
                AND file NOT GLOB '/usr/include/*' AND file NOT GLOB '/usr/lib/*'
        END),
    costs AS (SELECT stack_id, sum(ms) AS ms FROM cpu_samples GROUP BY stack_id),
    -- Asked for one stack at a time, stack_frames stops at the first frame that fits.
    -- Testing the id first spares looking up the file of every other frame.
    nearest AS (
        SELECT stack_id, ms, (
            SELECT depth FROM stack_frames f
            WHERE f.stack_id = c.stack_id AND CASE
                WHEN function_id IN (SELECT function_id FROM mine) THEN file IN (SELECT file FROM mine)
            END
            ORDER BY depth LIMIT 1) AS depth
        FROM costs c
        -- LIMIT -1 has SQLite compute this once, and not at each use.
        LIMIT -1)
SELECT file, line, function,
    round(sum(ms), 1) AS ms,
    round(total(ms) FILTER (WHERE n.depth > 0), 1) AS in_libraries_ms
FROM nearest n
CROSS JOIN stack_frames f ON f.stack_id = n.stack_id AND f.depth = n.depth
GROUP BY file, line, function
ORDER BY ms DESC, file, line
LIMIT 20;
