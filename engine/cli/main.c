/* main.c: starts the job, runs one command, and turns its result into output and an exit status. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/cli.h"

static lockstep_job *_Atomic running_job;
static atomic_bool signalled, interrupted;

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
    console->keeps_stdout = arguments.options[OPTION_JSON];
    if (!status) status = command->run(&answer, job, &arguments, err);
    cli_console_clear(console);
    if (answer.text && lockstep_job_rank(job) == 0)
        (void)(console->keeps_stdout ? puts(answer.json) : fputs(answer.text, stdout));
    lockstep_answer_free(&answer);
    free((void *)room);
    return status;
}

static int print_version(lockstep_error *err) {
    lockstep_answer answer;
    int status = lockstep_version(&answer, err);
    if (!status) (void)fputs(answer.text, stdout);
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
    if (is_help(argv[1]) || !strcmp(argv[1], "help")) {
        if (prints) cli_print_help(stdout, argc > 2 ? cli_find_command(argv[2]) : NULL);
        return 0;
    }
    const cli_command *command = cli_find_command(argv[1]);
    if (!command)
        return cli_bad_usage(err, "unknown command '%.64s'; 'lockstep --help' lists them", argv[1]);
    for (int i = 2; i < argc; i++) {
        if (!is_help(argv[i])) continue;
        if (prints) cli_print_help(stdout, command);
        return 0;
    }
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

/* OpenMP's threads spin for milliseconds at each barrier, which starves other ranks and each other
 * on a busy host, and each has a stack of 8 MiB that counts against `ulimit -d`. OpenMP reads its
 * settings before main, so changing them means starting again. The user's own settings stand. */
static void restart_with_modest_threads(char **argv) {
    bool sets_spin = !getenv("GOMP_SPINCOUNT") && !getenv("OMP_WAIT_POLICY") &&
                     !setenv("GOMP_SPINCOUNT", "1000", 1);
    bool sets_stack = !getenv("OMP_STACKSIZE") && !setenv("OMP_STACKSIZE", "1M", 1);
    const char *program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    if (program && (sets_spin || sets_stack)) execv(program, argv);
}

int main(int argc, char **argv) {
    const cli_command *command = argc > 1 ? cli_find_command(argv[1]) : NULL;
    if (command) restart_with_modest_threads(argv);
    if (command && command->stops_on_signal) catch_signals();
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
    if (fflush(stdout) && !status) {
        status = LOCKSTEP_FAILED;
        (void)fprintf(stderr, "lockstep: error: cannot print: %s\n", strerror(errno));
    } else if (status) {
        report(job, status, &err);
    }
    running_job = NULL;
    lockstep_job_close(job);
    return status;
}
