/* Among hundreds of busy threads, a fair share of a CPU comes too seldom to drain the rings. Each
 * of these takes what priority it is allowed, for the calling thread, and fails silently. */
#pragma once

/* The lowest nice value. Threads that start later inherit it. */
void sp_raise_priority(void);

/* The lowest real-time priority, which nothing inherits. */
void sp_run_in_real_time(void);
