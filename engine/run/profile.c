#include "run/profile.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

enum { MOST_EVENTS = 200000 }; /* about 20 MB, which Perfetto opens at once */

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
static double record(ls_profile *profile, const char *name, const char *layer, const char *engine,
                     double started) {
    double seconds = ls_now() - started;
    if (profile->trace && profile->events < MOST_EVENTS)
        (void)fprintf(profile->trace,
                      "%s\n{\"name\":\"%s\",\"ph\":\"X\",\"pid\":0,\"tid\":0,\"ts\":%.3f,"
                      "\"dur\":%.3f,\"args\":{\"layer\":\"%s\"%s}}",
                      profile->events++ ? "," : "", name, 1e6 * (started - profile->origin),
                      1e6 * seconds, layer,
                      *engine ? ls_phrase_of(",\"engine\":\"%s\"", engine).text : "");
    return seconds;
}

void ls_profile_activity(ls_profile *profile, ls_activity activity, double started) {
    if (profile)
        profile->activities[activity] += record(profile, activity_names[activity], "", "", started);
}

void ls_profile_kernel(ls_profile *profile, ls_kernel_kind kind, const char *layer,
                       const char *engine, double started) {
    if (profile)
        profile->kernels[kind] +=
            record(profile, ls_kernel_table[kind].name, layer, engine, started);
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
        if (profile->kernels[kind] > 0)
            json_object_set_new(seconds, ls_kernel_table[kind].name,
                                json_real(profile->kernels[kind]));
    return seconds;
}

static void say_share(const ls_profile *profile, const ls_log *log, const char *name,
                      double seconds) {
    ls_say(log, LOCKSTEP_INFO, "  %-20s %9.3f s %5.1f%%", name, seconds,
           100 * seconds / profile->activities[LS_STEPPING]);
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
    double left[LS_KERNEL_KINDS], other = ls_profile_computing(profile);
    memcpy(left, profile->kernels, sizeof left);
    say_engines(log, engines);
    ls_say(log, LOCKSTEP_INFO, "where rank 0's training steps spent their time:");
    for (;;) {
        ls_kernel_kind longest = 0;
        for (ls_kernel_kind kind = 0; kind < LS_KERNEL_KINDS; kind++)
            if (left[kind] > left[longest]) longest = kind;
        if (left[longest] <= 0) break;
        say_share(profile, log, ls_kernel_table[longest].name, left[longest]);
        other -= left[longest];
        left[longest] = 0;
    }
    for (ls_activity activity = LS_WAITING_FOR_DATA; activity <= LS_WAITING_FOR_RANKS; activity++)
        say_share(profile, log, activity_names[activity], profile->activities[activity]);
    say_share(profile, log, "other", other);
}
