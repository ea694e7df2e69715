/* The database's SQL, and the marks by which its files are known. */
#pragma once

enum {
    SP_APPLICATION_ID = 0x53505246, /* "SPRF" */
    SP_SCHEMA_VERSION = 1,
};

extern const char sp_schema_tables[], sp_schema_views[];
/* Run after the rows are in, which is faster. */
extern const char sp_schema_indexes[];
