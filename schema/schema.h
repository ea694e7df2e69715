/* The database's SQL, and the marks by which its files are known. */
#pragma once

#define SP_APPLICATION_ID 0x53505246 /* "SPRF" */
#define SP_SCHEMA_VERSION 2

extern const char sp_schema_tables[], sp_schema_views[];
/* Run after the rows are in, which is faster. */
extern const char sp_schema_indexes[];
/* Run last, for each run that was added or extended, with its id as ?1. */
extern const char sp_schema_assessment[];
/* For a segment whose file has not ended. Each file says how it is used. */
extern const char sp_schema_marks[], sp_schema_retraction_scope[], sp_schema_retraction[];
