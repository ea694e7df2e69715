/* A program records a part of its own run, on all its threads, with no launcher. Link with
 * `pkg-config --libs spoolprof-record`. It needs the sp-rec that was installed with the library.
 *
 * A function that fails returns NULL or -1, and sets `*error` to a message that the caller frees
 * with free(), or to NULL if memory has run out. `error` may be NULL.
 *
 * Any thread may call these, but no signal handler. A process has one recording at a time. While it
 * runs, it has one or two descriptors, and a child that wait() and SIGCHLD do not see. */
#ifndef SPOOLPROF_RECORD_H
#define SPOOLPROF_RECORD_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct sp_recording;

/* Returns once sampling has begun. `path` is the spool. `options` is NULL, or sp-rec's words that
 * end in NULL, such as {"-F", "4999", "--scrub", NULL}. */
struct sp_recording *sp_recording_start(const char *path, const char *const *options, char **error);

/* Returns 0 once the spool is whole. The recording is over even if this fails. exit() stops one
 * that is still running. */
int sp_recording_stop(struct sp_recording *recording, char **error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
