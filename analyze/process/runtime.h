/* The language runtimes that generate code, each known by the file that holds it. */
#pragma once

enum sp_runtime {
    SP_RUNTIME_UNKNOWN,
    SP_RUNTIME_PCRE, /* the others link it too, so a later one in this list counts for more */
    SP_RUNTIME_POSTGRESQL,
    SP_RUNTIME_PYTHON,
    SP_RUNTIME_RUBY,
    SP_RUNTIME_LUAJIT,
    SP_RUNTIME_ERLANG,
    SP_RUNTIME_CHROMIUM,
    SP_RUNTIME_NODE,
    SP_RUNTIME_DOTNET,
    SP_RUNTIME_JVM,
    SP_RUNTIME_COUNT,
};

enum sp_runtime sp_runtime_in(const char *path);
