#include "analyze/ingest/writer.h"

#include "analyze/ingest/diagnose.h"

#define WARNING SP_SEVERITY_WARNING

struct sp_error *sp_write_note(const struct sp_run_writer *writer,
                               const struct sp_note_record *note)
{
    const struct sp_diagnostic_row row = sp_row_of_note(writer->run_id, note);
    return sp_write_row(writer, &row);
}

struct sp_error *sp_write_gap(const struct sp_run_writer *writer, const struct sp_record *record)
{
    static const struct {
        const char *reason;
        struct sp_note_record note;
    } reasons[] = {
        [SP_GAP_LOST] = {"lost",
                         {WARNING, "lost_samples", "",
                          "Samples came faster than they could be saved; the view gaps says when. "
                          "Lower -F or --stack-size, or write to a faster disk.",
                          0}},
        [SP_GAP_THROTTLED] = {"throttled",
                              {WARNING, "throttled", "",
                               "The kernel stopped sampling at times, as the rate was above "
                               "kernel.perf_event_max_sample_rate. Lower -F.",
                               0}},
        [SP_GAP_PAUSED] = {"paused", {0}},
        [SP_GAP_DAMAGED] = {"damaged",
                            {WARNING, "damaged_input", "",
                             "Part of the input is damaged and was left out; the view gaps says "
                             "when. Analyze a fresh copy of the file by itself, or record again.",
                             0}},
    };
    const struct sp_gap_record *gap = &record->gap;
    uint32_t reason = gap->reason;
    if (!reason || reason >= SP_COUNT_OF(reasons))
        reason = SP_GAP_LOST;
    struct sp_note_record note = reasons[reason].note;
    note.samples = SP_MIN(gap->samples, UINT32_MAX);
    if (note.kind)
        SP_TRY(sp_write_note(writer, &note));
    const struct sp_gap_row row = {.run_id = writer->run_id,
                                   .start_ns =
                                       sp_run_time(writer, SP_MIN(gap->start_ns, record->time_ns)),
                                   .end_ns = sp_run_time(writer, record->time_ns),
                                   .reason = reasons[reason].reason,
                                   .samples = sp_null_if_zero((int64_t)note.samples)};
    return sp_write_row(writer, &row);
}
