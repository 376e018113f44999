#include "cli/top_screen.h"

#include <curses.h>
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/profile/ledger.h"
#include "common/view/amount.h"
#include "common/view/heading.h"

#define HEADER_LINES 4
#define NUMBER_COLUMNS 36
#define ESCAPE_KEY 27
#define ESCAPE_DELAY_MS 50
#define DELETE_KEY 127

static const char *const help_lines[] = {
    "Up Down PgUp PgDn Home End   move (also k j g G)",
    "t, Tab                       next view: functions, tree, callers",
    "c                            the callers of this function; Esc goes back",
    "Enter Right Left             expand and collapse",
    "s                            sort by self time, total time or name",
    "/  n                         search; next match",
    "f  x                         focus on, or exclude, this function",
    "u  r                         undo the last of those; restore all",
    "p, Space                     pause the display; sampling goes on",
    "q                            quit",
};

int top_screen_open(struct top_screen *screen, struct error *error)
{
    screen->keyboard = isatty(STDOUT_FILENO) ? fopen("/dev/tty", "re") : NULL;
    if (!screen->keyboard)
        return error_set(error, -ENOTTY, "top needs a terminal; for a pipe, use `profctl report`");
    setlocale(LC_CTYPE, "");
    screen->terminal = newterm(NULL, stdout, screen->keyboard);
    if (!screen->terminal)
        return error_set(error, -ENOTTY,
                         "unknown terminal type '%s'; set TERM, for example to xterm",
                         getenv("TERM") ?: "");
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    return 0;
}

void top_screen_close(struct top_screen *screen)
{
    if (screen->terminal) {
        endwin();
        delscreen(TAKE(screen->terminal));
    }
    if (screen->keyboard)
        fclose(TAKE(screen->keyboard));
}

/* Fills the rest of a line, from `column` on. */
__attribute__((format(printf, 4, 5))) static int put(int line, int column, attr_t attributes,
                                                     const char *format, ...)
{
    if (column >= COLS || line >= LINES)
        return 0;
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return -ENOMEM;
    AUTO_FREE char *shown = text_fitted(text, (size_t)(COLS - column));
    free(text);
    if (!shown)
        return -ENOMEM;
    attrset(attributes);
    mvprintw(line, column, "%s%*s", shown, COLS - column - (int)text_width(shown), "");
    return 0;
}

static int draw_header(const struct top_screen *screen, const struct top_model *model)
{
    static const char *const modes[] = {"Functions", "Tree", "Callers"};
    static const char *const orders[] = {
        [CALLS_BY_TOTAL] = "total", [CALLS_BY_SELF] = "self", [CALLS_BY_NAME] = "name"};
    const struct profile *profile = top_model_profile(model);
    const struct profile_recording *recording = &profile->recording;
    AUTO(ledger_deinit) struct ledger ledger;
    if (ledger_init(&ledger, profile, ledger_sampled_ns(profile)) < 0)
        return -ENOMEM;
    double whole = (double)model->whole;
    int result = put(0, 0, A_BOLD, "%s  [%s]", heading_target(profile).text,
                     screen->paused ? "paused" : screen->state.message);
    if (!recording->imported)
        result |= put(1, 0, A_NORMAL, "In %s: %s charged, %s sampled, %s unsampled, %s truncated",
                      amount_time((double)recording->duration_ns).text,
                      amount_time((double)ledger.kernel_ns).text,
                      amount_time((double)ledger.sampled_ns).text,
                      amount_time((double)ledger.unsampled_ns).text,
                      amount_time((double)ledger.truncated_ns).text);
    result |= put(2, 0, A_NORMAL, "%s shown (%s)  %s", amount_with_unit(profile, whole).text,
                  amount_share(whole, whole + (double)recording->hidden_ns).text,
                  profile_text(profile, recording->selection));
    bool by_total = model->mode != TOP_FLAT && model->order == CALLS_BY_SELF;
    return result | put(3, 0, A_REVERSE, "%6s %9s  %6s %9s  %s, by %s", "Self", "", "Total", "",
                        modes[model->mode], orders[by_total ? CALLS_BY_TOTAL : model->order]);
}

static int page_rows(void)
{
    return MAX(LINES - HEADER_LINES - 1, 1);
}

static int draw_rows(struct top_screen *screen, const struct top_model *model)
{
    if (!model->rows.count)
        return put(HEADER_LINES, 0, A_NORMAL, "No samples.");
    const struct profile *profile = top_model_profile(model);
    size_t page = (size_t)page_rows(), cursor = model->cursor;
    screen->first_row = MIN(MAX(screen->first_row + page, cursor + 1) - page, cursor);
    /* A deep tree moves left, so that the cursor's row stays in view. */
    int most = MAX((COLS - NUMBER_COLUMNS) / 3, 0), result = 0;
    int shift = MAX((int)model->rows.items[cursor].depth - most, 0);
    for (size_t i = screen->first_row; i < MIN(model->rows.count, screen->first_row + page); i++) {
        const struct top_row *row = &model->rows.items[i];
        int line = HEADER_LINES + (int)(i - screen->first_row);
        attr_t attributes =
            (i == cursor ? A_REVERSE : A_NORMAL) | (row->matches ? A_BOLD : A_NORMAL);
        double self = (double)row->self, total = (double)row->total, whole = (double)model->whole;
        const char *mark = model->mode == TOP_FLAT ? ""
                           : row->open             ? "- "
                           : row->has_children     ? "+ "
                                                   : "  ";
        result |= put(line, 0, attributes, "%6s %9s  %6s %9s", amount_share(self, whole).text,
                      amount_weight(profile, self).text, amount_share(total, whole).text,
                      amount_weight(profile, total).text);
        result |= put(line, NUMBER_COLUMNS + MIN(MAX((int)row->depth - shift, 0), 2 * most),
                      attributes, "%s%s", mark, profile_function_name(profile, row->function));
    }
    return result;
}

int top_screen_draw(struct top_screen *screen, const struct top_model *model)
{
    erase();
    int result = draw_header(screen, model) | (screen->helping ? 0 : draw_rows(screen, model));
    for (int i = 0; screen->helping && i < (int)LENGTH(help_lines); i++)
        result |= put(HEADER_LINES + i, 0, A_NORMAL, " %s", help_lines[i]);
    size_t matches = 0;
    ARRAY_EACH (row, &model->rows)
        matches += row->matches;
    if (screen->searching || *model->search)
        result |= put(LINES - 1, 0, A_REVERSE, "/%s%s  %zu found; n next, Esc clears",
                      model->search, screen->searching ? "_" : "", matches);
    else
        result |= put(LINES - 1, 0, A_REVERSE,
                      "q quit  t view  c callers  / search  f focus  x exclude  r restore  ? help");
    refresh();
    return result;
}

static int edit_search(struct top_screen *screen, struct top_model *model, int key)
{
    size_t length = strlen(model->search);
    if (key == '\n' || key == KEY_ENTER) {
        screen->searching = false;
        return 0;
    }
    if (key == ESCAPE_KEY) {
        screen->searching = false;
        length = 0;
    } else if (key == KEY_BACKSPACE || key == DELETE_KEY || key == '\b') {
        while (length && (model->search[--length] & 0xc0) == 0x80)
            ;
    } else if (key >= ' ' && key <= UINT8_MAX && length + 1 < sizeof model->search) {
        model->search[length++] = (char)key;
    }
    model->search[length] = '\0';
    int result = top_model_refresh(model);
    top_model_find(model, true);
    return result;
}

static long distance_of(int key)
{
    const struct {
        int key, letter;
        long rows;
    } moves[] = {{KEY_UP, 'k', -1},
                 {KEY_DOWN, 'j', 1},
                 {KEY_PPAGE, 'K', -page_rows()},
                 {KEY_NPAGE, 'J', page_rows()},
                 {KEY_HOME, 'g', INT32_MIN},
                 {KEY_END, 'G', INT32_MAX}};
    for (size_t i = 0; i < LENGTH(moves); i++)
        if (key == moves[i].key || key == moves[i].letter)
            return moves[i].rows;
    return 0;
}

static int press(struct top_screen *screen, struct top_model *model, int key)
{
    static const enum call_order next_order[] = {[CALLS_BY_SELF] = CALLS_BY_TOTAL,
                                                 [CALLS_BY_TOTAL] = CALLS_BY_NAME,
                                                 [CALLS_BY_NAME] = CALLS_BY_SELF};
    screen->helping = key == '?' && !screen->helping;
    switch (key) {
    case 'q':
        screen->quit = true;
        return 0;
    case 'p':
    case ' ':
        screen->paused = !screen->paused;
        return 0;
    case '/':
        screen->searching = true;
        *model->search = '\0';
        return top_model_refresh(model);
    case 'n':
        top_model_find(model, false);
        return 0;
    case ESCAPE_KEY:
        return *model->search ? edit_search(screen, model, key)
                              : top_model_set_mode(model, TOP_FLAT, false);
    case 't':
    case '\t':
        return top_model_set_mode(model, model->mode == TOP_CALLERS ? TOP_FLAT : model->mode + 1,
                                  false);
    case 'c':
        return top_model_set_mode(model, TOP_CALLERS, true);
    case 's':
        model->order = next_order[model->order];
        return top_model_refresh(model);
    case '\n':
    case KEY_ENTER:
        if (model->mode == TOP_FLAT)
            return top_model_set_mode(model, TOP_CALLERS, true);
        return top_model_set_open(model,
                                  model->rows.count && !model->rows.items[model->cursor].open);
    case KEY_RIGHT:
    case KEY_LEFT:
        return top_model_set_open(model, key == KEY_RIGHT);
    case 'f':
    case 'x':
        return top_model_add_step(model, key == 'x');
    case 'u':
    case 'r':
        return top_model_keep_steps(model,
                                    key == 'u' && model->step_count ? model->step_count - 1 : 0);
    default:
        if (distance_of(key))
            top_model_move(model, distance_of(key));
        return 0;
    }
}

int top_screen_read_keys(struct top_screen *screen, struct top_model *model)
{
    int result = 0;
    for (int key; !result && !screen->quit && (key = getch()) != ERR;)
        if (key != KEY_RESIZE)
            result =
                screen->searching ? edit_search(screen, model, key) : press(screen, model, key);
    return result;
}
