/* cli.h: the lockstep program, which uses nothing of the engine but its public API. */
#ifndef LS_CLI_CLI_H
#define LS_CLI_CLI_H

#include <stddef.h>
#include <stdio.h>

#include "lockstep.h"

#define CLI_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

typedef enum {
    OPTION_JSON,
    OPTION_EVENTS, /* every command takes it */
    OPTION_GRAPH,
    OPTION_RESTART,
    OPTION_SHUFFLE,
    OPTION_OVERWRITE,
    /* These take a value: */
    OPTION_OUT,
    OPTION_LABELS,
    OPTION_GPU,
    OPTION_RANKS,
    OPTION_SHARDS,
    OPTIONS
} cli_option;

#define TAKES(option) (1U << OPTION_##option)

typedef struct {
    lockstep_strings operands, overrides;
    const char *options[OPTIONS]; /* a value, "" for a flag, or NULL */
    int ranks, shards;
} cli_arguments;

typedef struct {
    const char *name, *usage, *summary, *details;
    int least_operands, most_operands; /* the second is -1 for any number */
    unsigned options, required_options;
    bool takes_overrides;
    bool stops_on_signal;
    /* What it leaves in `answer` is printed, as JSON if that was asked for. */
    int (*run)(lockstep_answer *answer, lockstep_job *job, const cli_arguments *arguments,
               lockstep_error *err);
} cli_command;

/* ---- commands.c ---- */

extern const cli_command cli_commands[]; /* ends with a NULL name */

/* ---- arguments.c ---- */

const cli_command *cli_find_command(const char *name);
/* `room` holds twice `count` pointers, and must outlive `arguments`. */
int cli_parse(cli_arguments *arguments, const cli_command *command, char **words, int count,
              const char **room, lockstep_error *err);
/* Fills `err` with an error that every rank has. */
int cli_bad_usage(lockstep_error *err, const char *format, ...) CLI_PRINTF(2);
/* Of one command, or with NULL of them all. */
void cli_print_help(FILE *out, const cli_command *command);

/* ---- openmp.c ---- */

/* Executes the program again if OpenMP needs other settings. */
void cli_settle_openmp(char **argv);

/* ---- console.c ---- */

typedef struct {
    bool draws_bar, prints_events;
    bool keeps_stdout; /* for the answer alone */
    bool bar_is_shown;
    double drawn_at;
} cli_console;

cli_console cli_console_open(void);
/* Sends the log to stderr if stdout is for JSON, or is the file to write. */
void cli_console_make_way(cli_console *console, const cli_arguments *arguments);
void cli_console_clear(cli_console *console);
void cli_on_message(void *context, lockstep_level level, const char *line);
bool cli_on_progress(void *console, const lockstep_progress *progress);

/* ---- events.c ---- */

void cli_print_progress_event(const lockstep_progress *progress);
void cli_print_output_event(const char *folder);
void cli_print_answer_event(const lockstep_answer *answer);

#endif
