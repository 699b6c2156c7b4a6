/* main.c: starts the job, runs one command, and turns its result into output and an exit status. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

static lockstep_job *_Atomic running_job;
static atomic_bool signalled, interrupted, lost_reader;

static void on_signal(int number) {
    if (number == SIGINT && atomic_exchange(&interrupted, true)) _exit(128 + SIGINT);
    signalled = true;
    lockstep_job *job = running_job;
    if (job) lockstep_job_stop(job); // NOLINT(bugprone-signal-handler): it sets an atomic flag
}

static void catch_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, NULL); /* unless by nohup */
}

static void on_broken_pipe(int number) {
    (void)number;
    lost_reader = true;
}

/* Work goes on without its log. If the answer was lost too, main raises the signal at the end. */
static void put_off_broken_pipes(void) {
    struct sigaction action = {.sa_handler = on_broken_pipe, .sa_flags = SA_RESTART};
    if (signal(SIGPIPE, SIG_IGN) != SIG_IGN) sigaction(SIGPIPE, &action, NULL);
}

/* Of what was printed since clearerr. It is called on rank 0, after the last collective. */
static int check_printed(lockstep_error *err) {
    if (!fflush(stdout) && !ferror(stdout)) return 0;
    *err = (lockstep_error){.status = LOCKSTEP_FAILED, .shared = true};
    (void)snprintf(err->message, sizeof err->message, "cannot print: %s", strerror(errno));
    return LOCKSTEP_FAILED;
}

static int print_answer(const lockstep_answer *answer, const cli_arguments *arguments,
                        lockstep_error *err) {
    clearerr(stdout);
    if (arguments->options[OPTION_EVENTS])
        cli_print_answer_event(answer);
    else if (arguments->options[OPTION_JSON])
        (void)puts(answer->json);
    else
        (void)fputs(answer->text, stdout);
    return check_printed(err);
}

static int print_help(const cli_command *command, lockstep_error *err) {
    cli_print_help(stdout, command);
    return check_printed(err);
}

static bool is_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

static int run_command(lockstep_job *job, cli_console *console, const cli_command *command,
                       char **words, int count, lockstep_error *err) {
    const char **room = calloc(2 * (size_t)count + 1, sizeof *room);
    if (!room) return cli_bad_usage(err, "too many arguments");
    cli_arguments arguments;
    lockstep_answer answer = {0};
    int status = cli_parse(&arguments, command, words, count, room, err);
    cli_console_make_way(console, &arguments);
    lockstep_job_set_overwrite(job, arguments.options[OPTION_OVERWRITE]);
    if (!status) status = command->run(&answer, job, &arguments, err);
    cli_console_clear(console);
    if (answer.text && lockstep_job_rank(job) == 0) {
        lockstep_error second; /* the command's own error comes first */
        int printed = print_answer(&answer, &arguments, status ? &second : err);
        if (!status) status = printed;
    }
    lockstep_answer_free(&answer);
    free((void *)room);
    return status;
}

static int print_version(lockstep_error *err) {
    lockstep_answer answer;
    int status = lockstep_version(&answer, err);
    if (!status) status = print_answer(&answer, &(cli_arguments){0}, err);
    lockstep_answer_free(&answer);
    return status;
}

static int dispatch(lockstep_job *job, cli_console *console, int argc, char **argv,
                    lockstep_error *err) {
    bool prints = lockstep_job_rank(job) == 0;
    if (argc < 2) {
        if (prints) cli_print_help(stderr, NULL);
        return cli_bad_usage(err, "name a command");
    }
    if (!strcmp(argv[1], "--version")) return prints ? print_version(err) : 0;
    if (is_help(argv[1]) || !strcmp(argv[1], "help"))
        return prints ? print_help(argc > 2 ? cli_find_command(argv[2]) : NULL, err) : 0;
    const cli_command *command = cli_find_command(argv[1]);
    if (!command)
        return cli_bad_usage(err, "unknown command '%.64s'; 'lockstep --help' lists them", argv[1]);
    for (int i = 2; i < argc; i++)
        if (is_help(argv[i])) return prints ? print_help(command, err) : 0;
    return run_command(job, console, command, argv + 2, argc - 2, err);
}

static void report(lockstep_job *job, int status, const lockstep_error *err) {
    const char *kind = status == LOCKSTEP_STOPPED ? "" : "error: ";
    if (!job || lockstep_job_ranks(job) == 1 || err->shared) {
        if (!job || lockstep_job_rank(job) == 0)
            (void)fprintf(stderr, "lockstep: %s%s\n", kind, err->message);
        return;
    }
    (void)fprintf(stderr, "lockstep: %srank %d: %s\n", kind, lockstep_job_rank(job), err->message);
    lockstep_job_abort(job, status);
}

/* Not if other ranks may be waiting, which only reporting it would end. */
static bool is_lost_answer(const lockstep_job *job, int status, const lockstep_error *err) {
    return status == LOCKSTEP_FAILED && lost_reader && strstr(err->message, strerror(EPIPE)) &&
           (err->shared || lockstep_job_ranks(job) == 1);
}

int main(int argc, char **argv) {
    const cli_command *command = argc > 1 ? cli_find_command(argv[1]) : NULL;
    if (command) cli_settle_openmp(argv);
    if (command && command->stops_on_signal) catch_signals();
    put_off_broken_pipes();
    (void)signal(SIGXFSZ, SIG_IGN); /* so that a write past ulimit -f is an error like any other */

    cli_console console = cli_console_open();
    lockstep_job_options options = {
        .on_message = cli_on_message, .on_progress = cli_on_progress, .context = &console};
    lockstep_job *job;
    lockstep_error err;
    int status = lockstep_job_open(&job, &options, &err);
    running_job = job;
    if (job && signalled) lockstep_job_stop(job);
    if (!status) status = dispatch(job, &console, argc, argv, &err);
    bool lost_answer = job && is_lost_answer(job, status, &err);
    if (status && !lost_answer) report(job, status, &err);
    running_job = NULL;
    lockstep_job_close(job);
    if (lost_answer && signal(SIGPIPE, SIG_DFL) != SIG_ERR) (void)raise(SIGPIPE);
    return status;
}
