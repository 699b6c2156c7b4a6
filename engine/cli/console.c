/* console.c: messages and progress, as a bar on a terminal and as plain lines elsewhere. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"

enum { BAR_WIDTH = 16, USUAL_COLUMNS = 80 };

/* mpirun gives every rank a pseudo-terminal, wherever its own output goes. */
static bool shows_on_terminal(void) {
    if (!isatty(STDOUT_FILENO)) return false;
    if (!getenv("OMPI_COMM_WORLD_RANK")) return true;
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/fd/1", getppid());
    int launcher_output = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    bool is_terminal = isatty(launcher_output);
    if (launcher_output >= 0) close(launcher_output);
    return is_terminal;
}

cli_console cli_console_open(void) {
    static char buffer[BUFSIZ];
    (void)setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    return (cli_console){.draws_bar = shows_on_terminal()};
}

void cli_console_make_way(cli_console *console, const cli_arguments *arguments) {
    const char *out = arguments->options[OPTION_OUT];
    struct stat file, standard;
    bool is_out = out && !stat(out, &file) && !fstat(STDOUT_FILENO, &standard) &&
                  file.st_dev == standard.st_dev && file.st_ino == standard.st_ino;
    console->prints_events = arguments->options[OPTION_EVENTS] && !is_out;
    console->keeps_stdout = is_out || console->prints_events || arguments->options[OPTION_JSON];
    if (is_out || console->prints_events) console->draws_bar = false;
}

void cli_console_clear(cli_console *console) {
    if (console->bar_is_shown) (void)fputs("\r\033[K", stdout);
    console->bar_is_shown = false;
    (void)fflush(stdout);
}

void cli_on_message(void *context, lockstep_level level, const char *line) {
    cli_console *console = context;
    cli_console_clear(console);
    if (level == LOCKSTEP_INFO)
        (void)fprintf(console->keeps_stdout ? stderr : stdout, "%s\n", line);
    else
        (void)fprintf(stderr, "lockstep: %s: %s\n", level == LOCKSTEP_NOTICE ? "notice" : "warning",
                      line);
}

/* As the epoch lines have it. */
static const char *loss_text(char text[static 32], double loss) {
    (void)snprintf(text, 32, loss == 0 || (loss >= 1e-3 && loss < 1e6) ? "%.4f" : "%.4e", loss);
    return text;
}

static void draw_bar(cli_console *console, const lockstep_progress *progress) {
    char bar[BAR_WIDTH + 1] = {0}, line[256], title[96];
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] =
            progress->total && (i + 1) * progress->total <= progress->done * BAR_WIDTH ? '#' : '.';
    if (progress->epochs)
        (void)snprintf(title, sizeof title, "epoch %" PRId64 "/%" PRId64 " loss %s",
                       progress->epoch, progress->epochs, loss_text((char[32]){0}, progress->loss));
    else
        (void)snprintf(title, sizeof title, "%s", progress->task);
    int64_t left = (int64_t)progress->seconds_left;
    if (progress->total)
        (void)snprintf(line, sizeof line,
                       "%s [%s] %" PRId64 "/%" PRId64 " %.0f/s %" PRId64 ":%02" PRId64 ":%02" PRId64
                       " left",
                       title, bar, progress->done, progress->total, progress->samples_per_second,
                       left / 3600, left / 60 % 60, left % 60);
    else
        (void)snprintf(line, sizeof line, "%s %" PRId64 " %.0f/s", title, progress->done,
                       progress->samples_per_second);
    struct winsize window = {0};
    (void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    (void)printf("\r%.*s\033[K", (window.ws_col ? window.ws_col : USUAL_COLUMNS) - 1, line);
    (void)fflush(stdout);
    console->bar_is_shown = true;
}

bool cli_on_progress(void *context, const lockstep_progress *progress) {
    cli_console *console = context;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    if (console->draws_bar || console->prints_events) {
        if (now - console->drawn_at <= 0.1) return true;
        console->drawn_at = now;
        if (console->draws_bar) draw_bar(console, progress);
        if (console->prints_events) cli_print_progress_event(progress);
    } else if (progress->logged) {
        (void)printf("step %" PRId64 "/%" PRId64 " epoch %" PRId64 "/%" PRId64
                     " loss=%s learning_rate=%.4g samples_per_second=%.*f\n",
                     progress->done, progress->total, progress->epoch, progress->epochs,
                     loss_text((char[32]){0}, progress->loss), progress->learning_rate,
                     progress->samples_per_second < 100, progress->samples_per_second);
    }
    return true;
}
