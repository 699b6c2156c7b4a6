#include "train/own_files.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"

/* In `pattern`, # stands for a number and * for the rest of a string. */
static bool begins_like(const char *path, int64_t offset, const char *pattern) {
    char start[256];
    int64_t length = ls_file_start(start, sizeof start, path);
    if (length <= offset) return false;
    for (const char *at = start + offset; *pattern && at < start + length; pattern++)
        if (*pattern == '#')
            at += strspn(at, "0123456789");
        else if (*pattern == '*')
            at += strcspn(at, "\"");
        else if (*pattern != *at++)
            return false;
    return !*pattern || length < LS_SIZEOF(start) - 1;
}

bool ls_is_own_model(const char *path) {
    return begins_like(path, 8, "{\"__metadata__\":{\"format\":\"pt\",\"lockstep.format\":");
}

bool ls_is_own_metrics(const char *path) {
    return begins_like(path, 0, "{\"event\":\"step\",\"step\":#,\"epoch\":#,\"loss\":") ||
           begins_like(path, 0, "{\"event\":\"*\",\"epoch\":#,\"step\":");
}

bool ls_is_own_summary(const char *path) {
    return begins_like(path, 0, "{\n  \"steps\": #,\n  \"redone_steps\": ");
}

bool ls_is_own_trace(const char *path) {
    return begins_like(path, 0, "[\n{\"name\":\"*\",\"ph\":\"X\",\"pid\":0,\"tid\":0,\"ts\":") ||
           begins_like(path, 0, "[\n]\n");
}

bool ls_has_other_weights(const char *path, const ls_tensor_file *checkpoint, const char *first) {
    FILE *model = fopen(path, "rbe");
    if (!model) return false;
    char its[16 * LS_KIB], ours[sizeof its];
    int64_t header_bytes, at = ls_tensor_file_find(checkpoint, first)->bytes.first;
    bool same = fread(&header_bytes, 8, 1, model) && !fseek(model, header_bytes, SEEK_CUR);
    for (int64_t got; same && (got = (int64_t)fread(its, 1, sizeof its, model)); at += got)
        same = !ls_tensor_file_read(ours, checkpoint, (ls_span){at, at + got}, &(ls_error){0}) &&
               !memcmp(its, ours, (size_t)got);
    (void)fclose(model);
    return !same;
}
