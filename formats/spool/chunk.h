/* The spool's framing: the file header, and chunks with their checksums and compression. */
#pragma once

#include "formats/spool/record.h"

enum {
    SP_SPOOL_VERSION = 1,
    SP_SPOOL_HEADER_SIZE = 64,
    SP_CHUNK_HEADER_SIZE = 64,
    SP_MARKER_SIZE = 8,
    SP_MAX_SECTION_SIZE = 16 << 20, /* stored or expanded */
};

extern const uint8_t sp_spool_magic[SP_MARKER_SIZE], sp_chunk_marker[SP_MARKER_SIZE];

enum sp_chunk_kind {
    SP_CHUNK_TIMELINE,
    SP_CHUNK_ATTACHMENTS,
};

enum sp_section {
    SP_SECTION_RECORDS,
    SP_SECTION_LITERALS, /* the bytes of stack words that nothing predicted */
    SP_SECTION_COUNT,
};

struct sp_chunk_header {
    uint32_t number;
    uint8_t kind;
    uint8_t codecs[SP_SECTION_COUNT];
    uint32_t stored_sizes[SP_SECTION_COUNT], sizes[SP_SECTION_COUNT];
    uint64_t complete_before_ns; /* no later chunk holds a timeline record older than this */
    uint64_t earlier_samples, earlier_state_records;
    uint32_t payload_crc;
};

/* A chunk with its sections expanded. */
struct sp_chunk {
    struct sp_chunk_header header;
    struct sp_buffer sections[SP_SECTION_COUNT];
};

void sp_chunk_destroy(struct sp_chunk *chunk);
SP_DEFINE_AUTO(struct sp_chunk, sp_chunk_destroy)

void sp_spool_header_encode(const struct sp_recording *recording,
                            uint8_t bytes[SP_SPOOL_HEADER_SIZE]);
/* The error says whether the bytes are empty, foreign, cut, damaged or of a newer version. */
SP_MUST_CHECK struct sp_error *sp_spool_header_decode(struct sp_bytes bytes,
                                                      struct sp_recording *recording);

/* Appends the chunk as it goes in the file. Safe on any thread. Without `compress` it only copies,
 * for a writer that is falling behind. */
SP_MUST_CHECK struct sp_error *sp_chunk_seal(const struct sp_chunk *chunk,
                                             const struct sp_recording *recording, bool compress,
                                             struct sp_buffer *out);

/* Sets the checksum of a chunk header that a caller has changed, or that numbers a copied chunk. */
void sp_chunk_header_encode(const struct sp_chunk_header *header,
                            const struct sp_recording *recording,
                            uint8_t bytes[SP_CHUNK_HEADER_SIZE]);
/* False unless the bytes are a whole chunk header of this segment. */
bool sp_chunk_header_decode(const uint8_t bytes[SP_CHUNK_HEADER_SIZE],
                            const struct sp_recording *recording, struct sp_chunk_header *header);

static inline uint64_t sp_chunk_payload_size(const struct sp_chunk_header *header)
{
    return (uint64_t)header->stored_sizes[0] + header->stored_sizes[1];
}

/* Refuses a header that is whole but past the limits, or that names an unknown codec. */
SP_MUST_CHECK struct sp_error *sp_chunk_header_check(const struct sp_chunk_header *header);

/* Fills the sections from the payload of `chunk->header`. Damage is SP_ERROR_BAD_DATA. */
SP_MUST_CHECK struct sp_error *sp_chunk_expand(struct sp_chunk *chunk, const uint8_t *payload);
