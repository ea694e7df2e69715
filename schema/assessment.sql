-- What can only be said of a run as a whole. It is derived again whenever the run ?1 is extended.

DELETE FROM _gaps WHERE run_id = ?1 AND reason = 'missing';
DELETE FROM _diagnostics WHERE run_id = ?1
    AND kind IN ('cut_input', 'missing_segments', 'no_samples', 'unsampled_cpu_time',
        'few_whole_stacks', 'python');
DELETE FROM _diagnostic_events WHERE run_id = ?1 AND kind = 'unsampled_cpu_time';

-- The time before the first segment that was given, and between those that do not follow on.
INSERT INTO _gaps
SELECT ?1, coalesce(previous_end_ns, 0), start_ns, 'missing', NULL, NULL
FROM (SELECT segment, start_ns,
        lag(segment) OVER by_number AS previous,
        lag(end_ns) OVER by_number AS previous_end_ns,
        lag(ended) OVER by_number AS previous_ended
    FROM _segments WHERE run_id = ?1 WINDOW by_number AS (ORDER BY segment))
WHERE start_ns > coalesce(previous_end_ns, 0)
    AND CASE WHEN previous IS NULL THEN segment > 1 ELSE previous < segment - 1 OR NOT previous_ended END;

INSERT INTO _diagnostics
SELECT ?1, 'missing_segments', '', CASE WHEN last_start_ns > 0 THEN 'warning' ELSE 'info' END, NULL,
    'Some files of this rotated recording were not given. The view gaps has their time. ' ||
    'Give them too, or add them with --append.'
FROM (SELECT max(start_ns) AS last_start_ns FROM _gaps WHERE run_id = ?1 AND reason = 'missing')
WHERE last_start_ns IS NOT NULL;

INSERT INTO _diagnostics
SELECT ?1, 'cut_input', '', 'warning', NULL,
    printf('The input is cut short after %.3f s: it is still being written, or the recorder was ' ||
        'killed or ran out of disk. All before that was read.', cut_ns / 1e9)
FROM (SELECT min(end_ns) AS cut_ns FROM _segments WHERE run_id = ?1 AND NOT ended)
WHERE cut_ns IS NOT NULL;

-- The signal backend samples no faster than the kernel's tick, whatever -F says.
INSERT INTO _diagnostics
SELECT ?1, 'no_samples', '', 'warning', 0, 'There are no samples. ' || CASE
    WHEN EXISTS (SELECT 1 FROM _events WHERE run_id = ?1 AND unsampled_weight)
        OR EXISTS (SELECT 1 FROM _diagnostics WHERE run_id = ?1 AND kind IN
            ('unseen_program', 'signal_taken', 'sandboxed', 'no_timer', 'never_resumed',
                'uncounted_process'))
        THEN 'The other diagnostics say why.'
    WHEN (SELECT backend FROM _runs WHERE run_id = ?1) = 'callgrind'
        THEN 'Under --paused, the program must be dynamically linked, and call sp_resume().'
    ELSE 'The program may have been idle, or too short: run it for longer' ||
        (SELECT CASE backend WHEN 'signal' THEN '.'
            WHEN 'perf' THEN ', or raise the rate with -F. --off-cpu shows its waits.'
            ELSE ', or raise the rate with -F.' END FROM _runs WHERE run_id = ?1) END
WHERE NOT EXISTS (SELECT 1 FROM _events WHERE run_id = ?1 AND samples > unsampled_rows);

-- The advice has a sentence for each cause, the largest first. A short task leaves about half a
-- period unsampled, which gives the rate at which they would all leave a twentieth of the time.
WITH cpu AS (
    SELECT event_id, weight, unsampled_weight, unsampled_rows, backend,
        coalesce(1e9 * (samples - unsampled_rows) / nullif(weight - unsampled_weight, 0), 999) AS hz
    FROM _events JOIN _runs USING (run_id)
    WHERE run_id = ?1 AND event = 'cpu' AND unsampled_weight),
causes AS (
    SELECT cpu.*, function, self,
        CASE WHEN max(1e10 * self_samples / weight, 2 * hz) <= 4999 THEN 4999
            WHEN max(1e10 * self_samples / weight, 2 * hz) <= 9999 THEN 9999
            WHEN hz < 15000 THEN 19999 END AS higher_hz,
        max(CAST(hz / 4 AS INTEGER), 1) AS lower_hz
    FROM cpu CROSS JOIN _functions f CROSS JOIN _function_totals t USING (event_id, function_id)
    WHERE function >= '[unsampled' AND function < '[unsamplee' AND module_id IS NULL),
sentences AS (
    SELECT printf(' %.0f%% ', 100.0 * self / weight) || CASE function
        WHEN '[unsampled: kernel]' THEN
            'was in the kernel: record as root, or with kernel.perf_event_paranoid at 1.'
        WHEN '[unsampled: short tasks]' THEN 'was in tasks too short for the timer: ' || CASE
            WHEN backend = 'signal' THEN printf('only perf events see those, with --backend perf ' ||
                '-F %d.', coalesce(higher_hz, 19999))
            WHEN higher_hz THEN printf('record with -F %d, or as root with --cgroup.', higher_hz)
            ELSE 'record their cgroup, as root with --cgroup.' END
        WHEN '[unsampled: exit]' THEN
            'went to ending processes: record their cgroup, as root with --cgroup.'
        WHEN '[unsampled: lost]' THEN printf('had samples that were lost: try -F %d.', lower_hz)
        WHEN '[unsampled: throttled]' THEN
            printf('passed while the kernel limited the rate: try -F %d.', lower_hz)
        WHEN '[unsampled: missed ticks]' THEN
            'passed while the kernel''s timer was late, as it is on a busy host.'
        WHEN '[unsampled: between ticks]' THEN 'was between the kernel''s ticks: only perf ' ||
            'events see that, with --backend perf.'
        WHEN '[unsampled: no timer]' THEN 'was in tasks that the agent could not sample: use ' ||
            '--backend perf.'
        ELSE 'has no known cause. Recording its cgroup, as root with --cgroup, sees the most.'
        END AS sentence
    FROM causes ORDER BY self DESC, function)
INSERT INTO _diagnostics
SELECT ?1, 'unsampled_cpu_time', '',
    CASE WHEN unsampled_weight > 0.1 * weight AND unsampled_weight > 10 * 1e9 / hz
        THEN 'warning' ELSE 'info' END,
    -- The lost ones are counted by a diagnostic of their own.
    (SELECT nullif(CAST(round(total(self) * cpu.hz / 1e9) AS INTEGER), 0) FROM causes
        WHERE function <> '[unsampled: lost]'),
    printf('No sample covers %.0f ms of the %.0f ms of CPU time, which shows as [unsampled].',
        unsampled_weight / 1e6, weight / 1e6) ||
    (SELECT coalesce(group_concat(sentence, ''), '') FROM sentences) ||
    CASE backend WHEN 'signal'
        THEN ' Where perf events are refused, sp-rec says what would permit them.' ELSE '' END
FROM cpu;

INSERT INTO _diagnostic_events
SELECT ?1, 'unsampled_cpu_time', '', event_id, unsampled_rows, unsampled_weight
FROM _events WHERE run_id = ?1 AND event = 'cpu' AND unsampled_weight;

-- CPython is in most of the stacks, and nothing shows that its frames were asked for.
WITH shares AS (
    SELECT module = '[python]' AS is_python, 1.0 * total / nullif(weight - unsampled_weight, 0) AS share
    FROM _events e CROSS JOIN _modules m CROSS JOIN _function_totals t USING (event_id)
    CROSS JOIN _functions f ON (f.function_id, f.module_id) = (t.function_id, m.module_id)
    WHERE e.run_id = ?1 AND (module = '[python]'
        OR event = 'cpu' AND (module = 'python' OR module GLOB 'python3*' OR module GLOB 'libpython3*'))
        AND (module GLOB '*python*'))
INSERT INTO _diagnostics
SELECT ?1, 'python', '', 'info', NULL,
    'Most of this profile is CPython. Record with sp-rec --python to see Python''s functions and lines.'
FROM (SELECT max(share) AS share, max(is_python) AS has_python FROM shares)
WHERE share > 0.5 AND NOT has_python
    AND NOT EXISTS (SELECT 1 FROM _diagnostics WHERE run_id = ?1 AND kind = 'no_python_frames');

-- A few imperfect stacks occur in every recording. From a twentieth of an event, they bend its totals.
UPDATE _diagnostics AS d
SET severity = CASE WHEN EXISTS (
    SELECT 1 FROM _diagnostic_events a JOIN _events e USING (event_id)
    WHERE (a.run_id, a.kind, a.subject) = (d.run_id, d.kind, d.subject)
        AND a.samples > 2 AND a.weight >= 0.05 * e.weight) THEN 'warning' ELSE 'info' END
WHERE run_id = ?1
    AND kind IN ('truncated_stacks', 'broken_stacks', 'no_unwind_info', 'no_symbols', 'no_callers')
    AND (run_id, kind, subject) IN (SELECT run_id, kind, subject FROM _diagnostic_events);

-- Stacks can also end early in many places, of which each is rare, or for no known cause. A thread
-- that waits for a CPU often has no stack to miss. Callgrind's rows are sums, whose number says nothing.
INSERT INTO _diagnostics
SELECT ?1, 'few_whole_stacks', '', 'warning', taken - complete_samples,
    printf('Only %d%% of the stacks of the event %s are whole, so callers'' totals are too low. ' ||
        'The column unwind of the view samples says how each ends.',
        100 * complete_samples / taken, event)
FROM (SELECT event, complete_samples, samples - unsampled_rows AS taken FROM _events WHERE run_id = ?1)
WHERE (SELECT backend FROM _runs WHERE run_id = ?1) IS NOT 'callgrind'
    AND event <> 'runnable' AND taken - complete_samples > 10 AND complete_samples < 0.8 * taken
    AND NOT EXISTS (SELECT 1 FROM _diagnostics WHERE run_id = ?1 AND severity = 'warning'
        AND kind IN ('truncated_stacks', 'broken_stacks', 'no_unwind_info', 'no_callers',
            'missing_binary', 'mappings_lost', 'unsupported_architecture'))
ORDER BY 1.0 * complete_samples / taken, event LIMIT 1;
