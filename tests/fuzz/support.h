/* What the fuzz targets share. A broken promise aborts, which is what libFuzzer looks for. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/text_profile/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void sp_fuzz_require(bool holds, const char *promise);
/* Aborts on an error. */
void sp_fuzz_must(struct sp_error *error);

/* These read every byte, so that the sanitizers see a pointer or a length that is wrong. */
void sp_fuzz_touch(const void *data, size_t size);
void sp_fuzz_touch_string(const char *text);

/* The path of a file in memory that holds these bytes until the next call. */
const char *sp_fuzz_file(struct sp_bytes bytes);

/* Reads every record of a spool or a perf.data file. It may be refused, but with a message. */
void sp_fuzz_read_source(struct sp_bytes bytes);

/* The same spool with right checksums and lengths, so that mutations reach the records.
 * A chunk whose payload checksum is all ones stays damaged. */
void sp_fuzz_repair_spool(struct sp_bytes bytes, struct sp_buffer *repaired);

/* Feeds the text to a reader of this format, in two pieces, and checks its records. */
void sp_fuzz_read_text(const struct sp_text_format *format, struct sp_bytes text);
