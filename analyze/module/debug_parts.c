#include "analyze/module/module_files.h"

struct sp_error *sp_module_each_file(const struct sp_module *module,
                                     struct sp_module_file_visitor *visitor)
{
    if (module->binary)
        SP_TRY(visitor->visit(visitor, SP_FILE_BINARY, module->key, module->binary->bytes));
    if (module->debug)
        SP_TRY(visitor->visit(visitor, SP_FILE_DEBUG, module->key, module->debug->bytes));
    return NULL;
}
