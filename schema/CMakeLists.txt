sp_library(sp_schema LINKS sp_base)
file(GLOB sql_files CONFIGURE_DEPENDS *.sql)
sp_embed(sp_schema schema.c ${sql_files})
