/* The terminal, taken over with ncurses. There is one, and it is given back on every exit that a
 * process can see coming, also on a crash and during Ctrl-Z. Keys come from the controlling
 * terminal, so standard input is free for a recording. */
#pragma once

#include "analyze/report/printer.h"

/* Any other key is its character. */
enum sp_key_code {
    SP_KEY_NONE = 0,
    SP_KEY_UP = 0x100,
    SP_KEY_DOWN,
    SP_KEY_PAGE_UP,
    SP_KEY_PAGE_DOWN,
    SP_KEY_HOME,
    SP_KEY_END,
    SP_KEY_ENTER,
    SP_KEY_BACK,
    SP_KEY_REDRAW, /* also after a resize */
    SP_KEY_QUIT,   /* a signal asked for it, or the terminal is gone */
};

struct sp_screen;

/* Call it before any thread is started: it blocks the signals that it will handle. */
SP_MUST_CHECK struct sp_error *sp_screen_open(struct sp_screen **screen);
void sp_screen_close(struct sp_screen *screen);
SP_DEFINE_AUTO(struct sp_screen, sp_screen_close)

/* One that keeps what it is given, in the screen's width and characters. */
struct sp_printer sp_screen_printer(const struct sp_screen *screen);
size_t sp_screen_height(void);

void sp_screen_erase(void);
/* `text` is one line of such a printer's, with its styles. A `highlighted` one is a full bar. */
void sp_screen_put_line(size_t row, const char *text, bool highlighted);
void sp_screen_show(void);

/* Gives SP_KEY_NONE if none comes in time. */
int sp_screen_wait_for_key(struct sp_screen *screen, int timeout_ms);
