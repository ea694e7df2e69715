#include "analyze/live/screen.h"

#include <curses.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "formats/export/shorten.h"

enum {
    ESCAPE = 0x1b,
    CONTROL_L = 0x0c,
    DELETE = 0x7f,
    ESCAPE_DELAY_MS = 50,
    /* The codes that a printer writes. The colours go on in the order of ncurses' own. */
    SGR_BOLD = 1,
    SGR_DIM = 2,
    SGR_BLACK = 30,
};

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
static const int fatal_signals[] = {SIGSEGV, SIGBUS,  SIGABRT, SIGFPE, SIGILL,
                                    SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

struct sp_screen {
    FILE *keyboard;
    SCREEN *terminal;
    int signal_fd;
    sigset_t redrawing; /* the signals that ncurses handles */
    bool has_colour;
};

static void restore_and_die(int signal_number)
{
    endwin();
    raise(signal_number);
}

static bool is_default(int signal_number)
{
    struct sigaction action;
    return sigaction(signal_number, NULL, &action) == 0 && action.sa_handler == SIG_DFL;
}

/* Only the main thread takes ncurses' signals, and only while it waits for a key. */
static struct sp_error *take_signals(struct sp_screen *screen)
{
    sigset_t ending;
    sigemptyset(&ending);
    for (size_t i = 0; i < SP_COUNT_OF(ending_signals); i++) {
        if (is_default(ending_signals[i]))
            sigaddset(&ending, ending_signals[i]);
    }
    sigemptyset(&screen->redrawing);
    sigaddset(&screen->redrawing, SIGWINCH);
    sigaddset(&screen->redrawing, SIGTSTP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    sigprocmask(SIG_BLOCK, &screen->redrawing, NULL);
    screen->signal_fd = signalfd(-1, &ending, SFD_CLOEXEC);
    if (screen->signal_fd < 0)
        return sp_error_os(errno, "cannot watch for Ctrl-C");
    const struct sigaction fatal = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < SP_COUNT_OF(fatal_signals); i++) {
        if (is_default(fatal_signals[i]))
            sigaction(fatal_signals[i], &fatal, NULL);
    }
    return NULL;
}

static void start_colours(struct sp_screen *screen)
{
    screen->has_colour = sp_printer_standard().colour && has_colors() && start_color() == OK &&
                         use_default_colors() == OK;
    for (int colour = COLOR_RED; screen->has_colour && colour <= COLOR_WHITE; colour++)
        init_pair((short)colour, (short)colour, -1);
}

struct sp_error *sp_screen_open(struct sp_screen **screen)
{
    if (!isatty(STDOUT_FILENO))
        return sp_error_usage("--live needs a terminal; in a script, run 'sp-analyze INPUT "
                              "--follow' and then 'sp-analyze top prof.sqlite --from -5'");
    SP_AUTO(sp_screen_close) struct sp_screen *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->signal_fd = -1;
    const char *keyboard = isatty(STDIN_FILENO) ? NULL : "/dev/tty";
    new->keyboard = keyboard ? fopen(keyboard, "re") : stdin;
    if (!new->keyboard)
        return sp_error_os(errno, "--live cannot read keys from %s", keyboard);
    SP_TRY(take_signals(new));
    setlocale(LC_CTYPE, "");
    /* They would fix the size, whatever the window does. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    new->terminal = newterm(NULL, stdout, new->keyboard);
    if (!new->terminal || !tigetstr("cup"))
        return sp_error_new("--live cannot draw on a terminal of type '%s'; set TERM, as to xterm",
                            getenv("TERM") ?: "");
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    start_colours(new);
    *screen = SP_TAKE(new);
    return NULL;
}

/* The signals stay blocked: the one that ended the view must not end the clean-up too. */
void sp_screen_close(struct sp_screen *screen)
{
    if (!screen)
        return;
    for (size_t i = 0; i < SP_COUNT_OF(fatal_signals); i++) {
        struct sigaction action;
        if (sigaction(fatal_signals[i], NULL, &action) == 0 && action.sa_handler == restore_and_die)
            signal(fatal_signals[i], SIG_DFL);
    }
    if (screen->terminal) {
        endwin();
        delscreen(screen->terminal);
    }
    if (screen->keyboard && screen->keyboard != stdin)
        fclose(screen->keyboard);
    sp_close_at_scope_end(&screen->signal_fd);
    free(screen);
}

struct sp_printer sp_screen_printer(const struct sp_screen *screen)
{
    return (struct sp_printer){.fd = -1,
                               .width = (size_t)SP_MAX(COLS, 20),
                               .wraps = true,
                               .colour = screen->has_colour,
                               .unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0,
                               .is_screen = true};
}

size_t sp_screen_height(void)
{
    return (size_t)SP_MAX(LINES, 1);
}

void sp_screen_erase(void)
{
    erase();
}

static attr_t attribute_of(long code)
{
    if (code == SGR_BOLD)
        return A_BOLD;
    if (code == SGR_DIM)
        return A_DIM;
    if (code > SGR_BLACK && code <= SGR_BLACK + COLOR_WHITE)
        return COLOR_PAIR(code - SGR_BLACK);
    return A_NORMAL;
}

void sp_screen_put_line(size_t row, const char *text, bool highlighted)
{
    if (move((int)row, 0) == ERR)
        return;
    attrset(highlighted ? A_REVERSE : A_NORMAL);
    if (highlighted)
        hline(' ' | A_REVERSE, COLS);
    /* At the right edge, ncurses goes on in the next row. */
    while (*text && getcury(stdscr) == (int)row) {
        if (*text == ESCAPE) {
            char *end;
            long code = strtol(text + strlen("\033["), &end, 10);
            if (!highlighted)
                attrset(attribute_of(code));
            text = end + strlen("m");
            continue;
        }
        size_t length = strcspn(text, "\033");
        size_t fitting = sp_prefix_within(text, (size_t)(COLS - getcurx(stdscr)));
        addnstr(text, (int)SP_MIN(length, fitting));
        if (fitting < length)
            break;
        text += length;
    }
}

/* Every line is written anew, because a recorded program may write to the same terminal. */
void sp_screen_show(void)
{
    redrawwin(stdscr);
    refresh();
}

static int translate(int key)
{
    switch (key) {
    case ERR:
        return SP_KEY_NONE;
    case KEY_UP:
        return SP_KEY_UP;
    case KEY_DOWN:
        return SP_KEY_DOWN;
    case KEY_PPAGE:
        return SP_KEY_PAGE_UP;
    case KEY_NPAGE:
        return SP_KEY_PAGE_DOWN;
    case KEY_HOME:
        return SP_KEY_HOME;
    case KEY_END:
        return SP_KEY_END;
    case KEY_RIGHT:
    case KEY_ENTER:
    case '\n':
    case '\r':
        return SP_KEY_ENTER;
    case KEY_LEFT:
    case KEY_BACKSPACE:
    case DELETE:
    case ESCAPE:
        return SP_KEY_BACK;
    case KEY_RESIZE:
    case CONTROL_L:
        clearok(curscr, true);
        return SP_KEY_REDRAW;
    default:
        return key < SP_KEY_UP ? key : SP_KEY_NONE;
    }
}

int sp_screen_wait_for_key(struct sp_screen *screen, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = screen->signal_fd, .events = POLLIN},
                           {.fd = fileno(screen->keyboard), .events = POLLIN}};
    pthread_sigmask(SIG_UNBLOCK, &screen->redrawing, NULL);
    int key = getch();
    poll(fds, SP_COUNT_OF(fds), key == ERR ? timeout_ms : 0);
    if (key == ERR)
        key = getch();
    pthread_sigmask(SIG_BLOCK, &screen->redrawing, NULL);
    if (fds[0].revents || fds[1].revents & (POLLHUP | POLLERR | POLLNVAL))
        return SP_KEY_QUIT;
    return translate(key);
}
