/* One thread of the Firefox Profiler's processed format: its tables, which are stored by column. */
#pragma once

#include "formats/export/output.h"
#include "formats/profile/profile.h"

/* Indexes into the profile's categories. */
enum sp_firefox_category {
    SP_FIREFOX_OTHER,
    SP_FIREFOX_USER,
    SP_FIREFOX_KERNEL,
    SP_FIREFOX_JIT,
};

struct sp_firefox_thread;

SP_MUST_CHECK struct sp_error *sp_firefox_thread_create(const struct sp_profile *profile,
                                                        uint32_t thread_id,
                                                        struct sp_firefox_thread **thread);
void sp_firefox_thread_destroy(struct sp_firefox_thread *thread);

/* Samples come in time order. */
SP_MUST_CHECK struct sp_error *sp_firefox_thread_add(struct sp_firefox_thread *thread,
                                                     const struct sp_profile_sample *sample);
SP_MUST_CHECK struct sp_error *sp_firefox_thread_mark(struct sp_firefox_thread *thread,
                                                      const char *name, int64_t start_ns,
                                                      int64_t end_ns);

/* A marker of the type Wait, with the stack that waited. The sample must outlive the thread. */
SP_MUST_CHECK struct sp_error *sp_firefox_thread_mark_wait(struct sp_firefox_thread *thread,
                                                           const struct sp_profile_sample *wait);

/* `earlier_uses` counts the threads already written with this tid, which must be unique. */
SP_MUST_CHECK struct sp_error *sp_firefox_thread_write(struct sp_firefox_thread *thread,
                                                       uint64_t earlier_uses,
                                                       struct sp_output *output);
