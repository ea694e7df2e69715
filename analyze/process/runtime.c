#include "analyze/process/runtime.h"

#include <fnmatch.h>

#include "formats/base/macros.h"
#include "formats/base/text.h"

enum sp_runtime sp_runtime_in(const char *path)
{
    static const struct {
        const char *pattern;
        enum sp_runtime runtime;
    } files[] = {
        {"libpcre*", SP_RUNTIME_PCRE},
        {"llvmjit.so", SP_RUNTIME_POSTGRESQL},
        {"python3*", SP_RUNTIME_PYTHON},
        {"libpython3*", SP_RUNTIME_PYTHON},
        {"ruby", SP_RUNTIME_RUBY},
        {"libruby*", SP_RUNTIME_RUBY},
        {"*luajit*", SP_RUNTIME_LUAJIT},
        {"beam.smp", SP_RUNTIME_ERLANG},
        {"chrome", SP_RUNTIME_CHROMIUM},
        {"chromium", SP_RUNTIME_CHROMIUM},
        {"node", SP_RUNTIME_NODE},
        {"libnode.so*", SP_RUNTIME_NODE},
        {"libcoreclr.so", SP_RUNTIME_DOTNET},
        {"libjvm.so", SP_RUNTIME_JVM},
    };
    for (size_t i = 0; i < SP_COUNT_OF(files); i++) {
        if (fnmatch(files[i].pattern, sp_base_name(path), 0) == 0)
            return files[i].runtime;
    }
    return SP_RUNTIME_UNKNOWN;
}
