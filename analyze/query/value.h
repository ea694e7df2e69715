/* One value of a row. Text belongs to whoever made the value. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum sp_value_type {
    SP_VALUE_NULL,
    SP_VALUE_INTEGER,
    SP_VALUE_REAL,
    SP_VALUE_TEXT,
    SP_VALUE_BOOLEAN
};

struct sp_value {
    enum sp_value_type type;
    int64_t integer;
    double real;      /* of an integer too */
    const char *text; /* NULL but for text, which may hold NUL and is followed by one */
    size_t size;
};

static inline struct sp_value sp_integer_value(int64_t integer)
{
    return (struct sp_value){.type = SP_VALUE_INTEGER, .integer = integer, .real = (double)integer};
}

/* For the likes of line numbers, where 0 stands for unknown. */
static inline struct sp_value sp_nonzero_value(int64_t integer)
{
    if (integer)
        return sp_integer_value(integer);
    return (struct sp_value){0};
}

static inline struct sp_value sp_real_value(double real)
{
    return (struct sp_value){.type = SP_VALUE_REAL, .real = real};
}

static inline struct sp_value sp_boolean_value(bool truth)
{
    return (struct sp_value){.type = SP_VALUE_BOOLEAN, .integer = truth ? 1 : 0};
}

static inline struct sp_value sp_text_value(const char *text)
{
    if (text)
        return (struct sp_value){.type = SP_VALUE_TEXT, .text = text, .size = strlen(text)};
    return (struct sp_value){0};
}
