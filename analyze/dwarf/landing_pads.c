#include "analyze/dwarf/landing_pads.h"

enum {
    ADDRESS_SIZE = 8
};

struct sp_error *sp_read_landing_pads(const struct sp_frame_entry *entry, struct sp_bytes lsda,
                                      sp_landing_pads *pads, bool *is_whole)
{
    struct sp_cursor header = sp_cursor_at(lsda, 0);
    uint64_t base = entry->start;
    uint8_t base_encoding = sp_cursor_u8(&header);
    if (base_encoding != DW_EH_PE_omit)
        base = sp_read_encoded_pointer(&header, base_encoding, entry->lsda, ADDRESS_SIZE);
    if (sp_cursor_u8(&header) != DW_EH_PE_omit)
        sp_read_uleb(&header); /* where the caught types are */
    uint8_t encoding = sp_cursor_u8(&header);

    struct sp_cursor calls = sp_cursor_slice(&header, sp_read_uleb(&header));
    while (sp_cursor_left(&calls)) {
        sp_read_encoded_pointer(&calls, encoding, 0, ADDRESS_SIZE); /* the calls' start */
        sp_read_encoded_pointer(&calls, encoding, 0, ADDRESS_SIZE); /* and length */
        uint64_t pad = sp_read_encoded_pointer(&calls, encoding, 0, ADDRESS_SIZE);
        sp_read_uleb(&calls); /* the action */
        if (pad)
            SP_TRY(sp_vector_push(pads, base + pad));
    }
    *is_whole = !header.failed && !calls.failed;
    return NULL;
}
