#include "formats/base/command_line.h"

const char *sp_without_arguments(const char *command, struct sp_buffer *buffer)
{
    const char *ends = " \t\n";
    if (*command == '\'') {
        command++;
        ends = "' \t\n";
    }
    sp_buffer_append(buffer, command, strcspn(command, ends));
    return sp_buffer_string(buffer);
}
