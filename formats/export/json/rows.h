/* What the json and jsonl exports share. jansson encodes each thread, event and frame once; the
 * rows that repeat them, which are millions, are put together from that text. */
#pragma once

#include "formats/base/arena.h"
#include "formats/export/json_writer.h"
#include "formats/export/output.h"
#include "formats/profile/profile.h"

/* For json_pack's "o": the number, or null where it is SP_UNKNOWN, or 0. */
json_t *sp_json_if_known(int64_t value);
json_t *sp_json_if_set(uint32_t value);

/* Append a comma and a member; the second writes null for SP_UNKNOWN. `key` is a literal. */
#define sp_append_member(buffer, key, value)                                                       \
    (sp_buffer_text(buffer, ",\"" key "\":"), sp_append_integer(buffer, value))
#define sp_append_member_if_known(buffer, key, value)                                              \
    ((value) == SP_UNKNOWN ? sp_buffer_text(buffer, ",\"" key "\":null")                           \
                           : sp_append_member(buffer, key, value))

/* Appends the members that describe the thing with this id. */
typedef void sp_members_encoder(const struct sp_profile *profile, uint32_t id,
                                struct sp_buffer *members);

/* Remembers what `encode` gave. Set `encode`, and zero the rest. */
struct sp_members_cache {
    sp_members_encoder *encode;
    SP_VECTOR(struct sp_bytes) by_id;
    struct sp_arena texts;
};

/* Appends the members; a failure is the buffer's. */
void sp_append_cached(struct sp_buffer *buffer, struct sp_members_cache *cache,
                      const struct sp_profile *profile, uint32_t id);
void sp_members_cache_free(struct sp_members_cache *cache);

/* pid, tid, process and thread. */
sp_members_encoder sp_encode_thread;

/* The member "address": a hex string, or null. */
void sp_append_address(struct sp_buffer *buffer, const struct sp_profile_frame *frame);

/* cpu, weight, unwind and guessed, after a comma. */
void sp_append_measurement(struct sp_buffer *buffer, const struct sp_profile_sample *sample);
