#include "run/profile.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

enum { MOST_EVENTS = 200000 }; /* about 40 MB, which Perfetto opens at once */

static const char *const activity_names[LS_ACTIVITIES] = {
    "step", "waiting_for_data", "waiting_for_ranks", "validation", "saving"};

int ls_profile_open(ls_profile *profile, bool fine, const char *trace_path, ls_error *err) {
    *profile = (ls_profile){.fine = fine, .origin = ls_now()};
    if (!trace_path) return 0;
    profile->trace = fopen(trace_path, "we");
    if (!profile->trace || fputs("[", profile->trace) < 0)
        return LS_FAIL(err, "cannot write %s: %s", trace_path, strerror(errno));
    return 0;
}

void ls_profile_close(ls_profile *profile) {
    if (!profile->trace) return;
    (void)fputs("\n]\n", profile->trace);
    (void)fclose(profile->trace);
    profile->trace = NULL;
}

/* In the Trace Event Format. A layer's name holds nothing that JSON escapes. */
static void record(ls_profile *profile, const char *name, const char *layer, const char *details,
                   double started, double seconds) {
    if (profile->trace && profile->events < MOST_EVENTS)
        (void)fprintf(profile->trace,
                      "%s\n{\"name\":\"%s\",\"ph\":\"X\",\"pid\":0,\"tid\":0,\"ts\":%.3f,"
                      "\"dur\":%.3f,\"args\":{\"layer\":\"%s\"%s}}",
                      profile->events++ ? "," : "", name, 1e6 * (started - profile->origin),
                      1e6 * seconds, layer, details);
}

void ls_profile_activity(ls_profile *profile, ls_activity activity, double started) {
    if (!profile) return;
    double seconds = ls_now() - started;
    profile->activities[activity] += seconds;
    record(profile, activity_names[activity], "", "", started, seconds);
}

static const char *limit_name(ls_peaks least) {
    return least.operations > least.traffic ? "arithmetic" : "bandwidth";
}

static double share_of_limit(ls_kernel_time time) {
    return (time.least.operations + time.least.traffic) / fmax(time.seconds, 1e-9);
}

static void append_shape(char *text, size_t size, const char *name, ls_shape shape) {
    if (shape.n)
        ls_append(text, size, ",\"%s\":[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]", name,
                  shape.n, shape.h, shape.w, shape.c);
}

void ls_profile_kernel(ls_profile *profile, const ls_kernel_desc *desc, ls_cost cost,
                       const char *layer, const char *engine, double started) {
    if (!profile) return;
    ls_kernel_time time = {ls_now() - started, ls_least_seconds(cost, profile->peaks)};
    *(time.least.operations > time.least.traffic ? &time.least.traffic : &time.least.operations) =
        0;
    ls_kernel_time *total = &profile->kernels[desc->kind];
    total->seconds += time.seconds;
    total->least.operations += time.least.operations;
    total->least.traffic += time.least.traffic;
    profile->operations += cost.operations;
    if (!profile->trace || profile->events >= MOST_EVENTS) return;

    char details[512] = "";
    if (*engine) ls_append(details, sizeof details, ",\"engine\":\"%s\"", engine);
    append_shape(details, sizeof details, "x", desc->x);
    append_shape(details, sizeof details, "y", desc->y);
    ls_append(details, sizeof details, ",\"operations\":%.0f,\"bytes\":%.0f", cost.operations,
              cost.traffic);
    if (profile->peaks.traffic > 0)
        ls_append(details, sizeof details, ",\"limit\":\"%s\",\"share\":%.3f",
                  limit_name(time.least), share_of_limit(time));
    record(profile, ls_kernel_table[desc->kind].name, layer, details, started, time.seconds);
}

double ls_profile_computing(const ls_profile *profile) {
    return profile->activities[LS_STEPPING] - profile->activities[LS_WAITING_FOR_DATA] -
           profile->activities[LS_WAITING_FOR_RANKS];
}

json_t *ls_profile_activities_json(const ls_profile *profile) {
    json_t *seconds = json_pack("{sf}", "computing", ls_profile_computing(profile));
    for (ls_activity activity = LS_WAITING_FOR_DATA; activity < LS_ACTIVITIES; activity++)
        json_object_set_new(seconds, activity_names[activity],
                            json_real(profile->activities[activity]));
    return seconds;
}

json_t *ls_profile_kernels_json(const ls_profile *profile) {
    json_t *seconds = json_object();
    for (ls_kernel_kind kind = 0; kind < LS_KERNEL_KINDS; kind++)
        if (profile->kernels[kind].seconds > 0)
            json_object_set_new(seconds, ls_kernel_table[kind].name,
                                json_real(profile->kernels[kind].seconds));
    return seconds;
}

static bool has_limits(const ls_profile *profile) {
    return profile->peaks.traffic > 0 && profile->activities[LS_STEPPING] > 0;
}

static double share_of_peak(const ls_profile *profile) {
    return profile->operations / profile->peaks.operations / profile->activities[LS_STEPPING];
}

json_t *ls_profile_limits_json(const ls_profile *profile) {
    if (!has_limits(profile)) return json_null();
    json_t *kernels = json_object();
    for (ls_kernel_kind kind = 0; kind < LS_KERNEL_KINDS; kind++) {
        ls_kernel_time time = profile->kernels[kind];
        if (time.seconds > 0)
            json_object_set_new(kernels, ls_kernel_table[kind].name,
                                json_pack("{ss sf}", "limit", limit_name(time.least), "share",
                                          share_of_limit(time)));
    }
    return json_pack("{sf sf sf so}", "peak_flops", profile->peaks.operations,
                     "peak_bytes_per_second", profile->peaks.traffic, "share_of_peak_flops",
                     share_of_peak(profile), "kernels", kernels);
}

static void say_share(const ls_profile *profile, const ls_log *log, const char *name,
                      ls_kernel_time time) {
    char limit[64] = "";
    if (share_of_limit(time) > 0)
        ls_append(limit, sizeof limit, "  at %3.0f%% of peak %s", 100 * share_of_limit(time),
                  limit_name(time.least));
    ls_say(log, LOCKSTEP_INFO, "  %-20s %9.3f s %5.1f%%%s", name, time.seconds,
           100 * time.seconds / profile->activities[LS_STEPPING], limit);
}

static void say_engines(const ls_log *log, json_t *engines) {
    const char *layer;
    json_t *names;
    if (json_object_size(engines))
        ls_say(log, LOCKSTEP_INFO, "each convolution's engines, which ban_engines can rule out:");
    json_object_foreach(engines, layer, names) {
        char line[256] = "";
        for (size_t i = 0; i < json_array_size(names); i++)
            ls_append(line, sizeof line, " %s", json_string_value(json_array_get(names, i)));
        ls_say(log, LOCKSTEP_INFO, "  %-24s%s", layer, line);
    }
}

void ls_profile_say(const ls_profile *profile, json_t *engines, const ls_log *log) {
    if (!profile->fine || profile->activities[LS_STEPPING] <= 0) return;
    ls_kernel_time left[LS_KERNEL_KINDS];
    double other = ls_profile_computing(profile);
    memcpy(left, profile->kernels, sizeof left);
    say_engines(log, engines);
    ls_say(log, LOCKSTEP_INFO, "where rank 0's training steps spent their time:");
    for (;;) {
        ls_kernel_kind longest = 0;
        for (ls_kernel_kind kind = 0; kind < LS_KERNEL_KINDS; kind++)
            if (left[kind].seconds > left[longest].seconds) longest = kind;
        if (left[longest].seconds <= 0) break;
        say_share(profile, log, ls_kernel_table[longest].name, left[longest]);
        other -= left[longest].seconds;
        left[longest].seconds = 0;
    }
    for (ls_activity activity = LS_WAITING_FOR_DATA; activity <= LS_WAITING_FOR_RANKS; activity++)
        say_share(profile, log, activity_names[activity],
                  (ls_kernel_time){.seconds = profile->activities[activity]});
    say_share(profile, log, "other", (ls_kernel_time){.seconds = other});
    if (has_limits(profile))
        ls_say(
            log, LOCKSTEP_INFO,
            "the steps ran at %.0f%% of peak arithmetic; the peaks are %.0f GFLOP/s and %.1f GB/s",
            100 * share_of_peak(profile), profile->peaks.operations / 1e9,
            profile->peaks.traffic / 1e9);
}
