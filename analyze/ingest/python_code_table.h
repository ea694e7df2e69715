/* The Python code objects of the input that is being read, and the location that each of their
 * instructions has been given. */
#pragma once

#include "analyze/store/catalog.h"
#include "formats/spool/python_frames.h"
#include "formats/spool/record.h"

#define SP_UNKNOWN_PYTHON_FUNCTION "[unknown Python function]"

/* Zeroed, it is empty. */
struct sp_python_code_table {
    struct sp_map by_id;
    struct sp_arena storage;
};

/* Leaves it empty. */
void sp_python_code_table_free(struct sp_python_code_table *table);

/* Of two with one ID, the first holds. */
SP_MUST_CHECK struct sp_error *sp_python_code_table_add(struct sp_python_code_table *table,
                                                        const struct sp_python_code_record *record);

/* Where the frame's location is kept, which is 0 at first. It moves at the next call. NULL for a
 * code object that is not known. */
SP_MUST_CHECK struct sp_error *sp_python_location_slot(struct sp_python_code_table *table,
                                                       struct sp_python_frame frame,
                                                       uint64_t **location_id);

/* The names of a frame whose code object is known. The text is the table's. */
struct sp_frame_names sp_python_frame_names(const struct sp_python_code_table *table,
                                            struct sp_python_frame frame);
