#include "formats/base/embed.h"

SP_EMBED(sp_schema_tables, SP_SOURCE_DIR "/schema/tables.sql");
SP_EMBED(sp_schema_views, SP_SOURCE_DIR "/schema/views.sql");
SP_EMBED(sp_schema_indexes, SP_SOURCE_DIR "/schema/indexes.sql");
SP_EMBED(sp_schema_assessment, SP_SOURCE_DIR "/schema/assessment.sql");
SP_EMBED(sp_schema_marks, SP_SOURCE_DIR "/schema/marks.sql");
SP_EMBED(sp_schema_retraction_scope, SP_SOURCE_DIR "/schema/retraction_scope.sql");
SP_EMBED(sp_schema_retraction, SP_SOURCE_DIR "/schema/retraction.sql");
