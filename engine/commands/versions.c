#include "commands/versions.h"

#include <protobuf-c/protobuf-c.h>
#include <yaml.h>
#include <zlib.h>

#include "base/answer.h"
#include "base/locale.h"
#include "data/libraries.h"
#include "run/machine.h"

void ls_library_versions(char *text, size_t size) {
    *text = 0;
    ls_append(text, size, "%s, ", ls_comm_library().text);
    ls_append_data_libraries(text, size);
    ls_append(text, size, ", libyaml %s, jansson %s, zlib %s, protobuf-c %s",
              yaml_get_version_string(), jansson_version_str(), zlibVersion(),
              protobuf_c_version());
}

/* A GPU is imagined, so that none is needed and none is disturbed. */
static void describe_backend(ls_reply *reply, json_t *backends, const ls_backend *backend) {
    ls_device_request request = {.threads = 1, .local_ranks = 1};
    ls_device_facts facts = {0};
    ls_device *device = NULL;
    ls_error cause;
    if (backend->queues) request.deviceless = "a100";
    int status = backend->open(&device, &facts, &request, &cause);
    backend->close(device);
    const char *versions = status ? cause.message : *facts.versions ? facts.versions : "plain C";
    (void)fprintf(reply->text, "  %-10s %s\n", backend->name, versions);
    json_object_set_new(backends, backend->name, json_string(versions));
}

static void describe_build(ls_reply *reply) {
    char libraries[512];
    ls_error cause;
    json_t *backends = json_object();
    (void)fprintf(reply->text, "lockstep %s\nback ends:\n", LOCKSTEP_VERSION);
    describe_backend(reply, backends, &ls_cpu_backend);
    describe_backend(reply, backends, &ls_reference_backend);
    const ls_backend *cuda = ls_load_cuda(&cause);
    if (cuda)
        describe_backend(reply, backends, cuda);
    else
        (void)fprintf(reply->text, "  %-10s %s\n", "no cuda", cause.message);
    ls_library_versions(libraries, sizeof libraries);
    (void)fprintf(reply->text, "libraries: %s\n", libraries);
    json_object_update_new(reply->json, json_pack("{ss so ss}", "version", LOCKSTEP_VERSION,
                                                  "backends", backends, "libraries", libraries));
}

int lockstep_version(lockstep_answer *answer, lockstep_error *err) {
    LS_USE_C_LOCALE;
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    if (!status) describe_build(&reply);
    return ls_reply_close(&reply, status, err);
}
