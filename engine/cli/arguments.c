/* arguments.c: sorts a command's words into operands, overrides and options. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static const char *const option_names[OPTIONS] = {"json",    "events",    "graph", "restart",
                                                  "shuffle", "overwrite", "out",   "labels",
                                                  "gpu",     "ranks",     "shards"};

int cli_bad_usage(lockstep_error *err, const char *format, ...) {
    *err = (lockstep_error){.status = LOCKSTEP_BAD_INPUT, .shared = true};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    return LOCKSTEP_BAD_INPUT;
}

const cli_command *cli_find_command(const char *name) {
    for (const cli_command *command = cli_commands; command->name; command++)
        if (!strcmp(command->name, name)) return command;
    return NULL;
}

void cli_print_help(FILE *out, const cli_command *command) {
    if (command) {
        (void)fprintf(out, "usage: lockstep %s %s\n\n%s.\n\n%s", command->name, command->usage,
                      command->summary, command->details);
        return;
    }
    (void)fputs("usage: lockstep COMMAND ...\n\n"
                "Trains neural networks on any number of MPI ranks, within a memory cap.\n\n",
                out);
    for (command = cli_commands; command->name; command++)
        (void)fprintf(out, "  %-8s %s\n", command->name, command->summary);
    (void)fputs(
        "\n'lockstep COMMAND --help' gives its options and examples; 'lockstep --version' "
        "the build.\nWith --events, any command prints its progress and answer as lines of JSON.\n"
        "Exit status: 0 done, 1 failed, 2 bad input, 3 does not fit, 75 stopped "
        "on request.\n",
        out);
}

/* A path may hold '=' too, as in data/split=train. */
static bool is_override(const char *word) {
    size_t key = strcspn(word, "=/");
    return word[key] == '=' && access(word, F_OK) != 0;
}

/* Moves `at` past the option's value, if that is the next word. */
static int parse_option(cli_arguments *arguments, const cli_command *command, char **words,
                        int count, int *at, lockstep_error *err) {
    const char *word = words[*at], *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    unsigned taken = command->options | TAKES(EVENTS);
    for (cli_option option = 0; option < OPTIONS; option++) {
        if (!(taken >> option & 1) || strlen(option_names[option]) != length ||
            strncmp(name, option_names[option], length) != 0)
            continue;
        if (option < OPTION_OUT && name[length])
            return cli_bad_usage(err, "--%s takes no value", option_names[option]);
        if (option >= OPTION_OUT && !name[length] && *at + 1 == count)
            return cli_bad_usage(err, "--%s needs a value", option_names[option]);
        arguments->options[option] = option < OPTION_OUT ? ""
                                     : name[length]      ? name + length + 1
                                                         : words[++*at];
        return 0;
    }
    return cli_bad_usage(
        err, "%s has no option %.64s%s; usage: lockstep %s %s", command->name, word,
        command->takes_overrides ? " (a setting is KEY=VALUE, with no dashes)" : "", command->name,
        command->usage);
}

static int parse_count(int *number, const cli_arguments *arguments, cli_option option,
                       lockstep_error *err) {
    const char *text = arguments->options[option];
    if (!text) return 0;
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > 65536)
        return cli_bad_usage(err, "--%s must be a whole number from 1 to 65536, not '%.64s'",
                             option_names[option], text);
    *number = (int)value;
    return 0;
}

static int check_complete(const cli_arguments *arguments, const cli_command *command,
                          lockstep_error *err) {
    int operands = arguments->operands.count;
    if (operands < command->least_operands)
        return cli_bad_usage(err, "too few arguments; usage: lockstep %s %s", command->name,
                             command->usage);
    if (command->most_operands >= 0 && operands > command->most_operands)
        return cli_bad_usage(err, "'%.200s' is one argument too many; usage: lockstep %s %s",
                             arguments->operands.items[command->most_operands], command->name,
                             command->usage);
    for (cli_option option = 0; option < OPTIONS; option++)
        if (command->required_options >> option & 1 && !arguments->options[option])
            return cli_bad_usage(err, "--%s is missing; usage: lockstep %s %s",
                                 option_names[option], command->name, command->usage);
    return 0;
}

int cli_parse(cli_arguments *arguments, const cli_command *command, char **words, int count,
              const char **room, lockstep_error *err) {
    *arguments = (cli_arguments){.operands.items = room, .overrides.items = room + count};
    int status = 0;
    for (int at = 0; !status && at < count; at++) {
        if (words[at][0] == '-')
            status = parse_option(arguments, command, words, count, &at, err);
        else if (command->takes_overrides && is_override(words[at]))
            room[count + arguments->overrides.count++] = words[at];
        else
            room[arguments->operands.count++] = words[at];
    }
    if (!status) status = parse_count(&arguments->ranks, arguments, OPTION_RANKS, err);
    if (!status) status = parse_count(&arguments->shards, arguments, OPTION_SHARDS, err);
    return status ? status : check_complete(arguments, command, err);
}
