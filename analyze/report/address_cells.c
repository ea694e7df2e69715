#include "analyze/report/address_cells.h"

#include <inttypes.h>

#include "analyze/report/overview.h"

static struct sp_error *put_instruction(struct sp_cells *cells, struct sp_lister *lister,
                                        uint32_t module_id, const struct sp_address_cost *row)
{
    struct sp_value text = {0};
    if (row->is_instruction) {
        const struct sp_module_code *code;
        SP_AUTO_LISTING struct sp_listing listing = {0};
        SP_TRY(sp_recorded_code_of(sp_lister_code(lister), module_id, &code));
        SP_TRY(sp_list_instruction(lister, code, row->address, &listing));
        text = sp_cell_text(cells, "%s", listing.instructions.items[0].text);
    }
    SP_PUT(cells, text, "instruction", "Instruction", .roomy = true, .omit_if_empty = true);
    return NULL;
}

struct sp_error *sp_put_address(struct sp_cells *cells, const struct sp_profile *profile,
                                struct sp_lister *lister, const struct sp_address_cost *row)
{
    const struct sp_profile_frame *frame = &profile->frames.items[row->frame_id];
    const char *file = profile->files.items[frame->file_id];
    struct sp_value address = {0}, outer = {0};
    if (frame->has_address)
        address = sp_cell_text(cells, "0x%" PRIx64, row->address);
    if (frame->id)
        outer = sp_text_value(profile->functions.items[frame->outer_function_id].name);
    SP_PUT(cells, address, .key = "address");
    /* The kernel's addresses count from each symbol. */
    if (address.text && frame->kind == SP_PROFILE_KERNEL)
        address = sp_cell_text(cells, "+%s", address.text);
    SP_PUT(cells, address, .heading = "Address");
    SP_TRY(put_instruction(cells, lister, frame->module_id, row));
    sp_put_function(cells, profile, frame->function_id);
    SP_PUT(cells, outer, .key = "outer_function");
    SP_PUT(cells, sp_cell_text(cells, "%s", sp_source_line_of(file, frame->line).text),
           .heading = "Line", .kind = SP_COLUMN_PATH, .style = SP_STYLE_DIM, .spare = 3,
           .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(file), .key = "file");
    SP_PUT(cells, sp_nonzero_value(frame->line), .key = "line");
    return NULL;
}

struct sp_error *sp_require_addresses(const struct sp_profile *profile)
{
    SP_FOR_EACH (event, &profile->events) {
        const struct sp_profile_run *run = &profile->runs.items[event->run_id];
        if (event->selected && sp_run_has_sums(run))
            return sp_error_new(
                "run %u (%s) has no addresses, only functions and lines; try 'top --by line', "
                "or 'annotate' without --asm",
                run->id, run->backend);
    }
    return NULL;
}
