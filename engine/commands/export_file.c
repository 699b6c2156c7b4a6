#include "commands/export_file.h"

#include <string.h>

#include "data/output.h"

static int refuse(const ls_model_file *file, ls_error *err) {
    return ls_refuse_output(file->path, "an export of this same model", err);
}

int ls_model_file_open(ls_model_file *file, const lockstep_job *job, const char *path,
                       ls_error *err) {
    file->path = path;
    if (!ls_output_is_taken(job, path)) return ls_draft_open_output(&file->draft, path, err);
    file->existing = fopen(path, "rbe");
    return file->existing ? 0 : refuse(file, err);
}

int ls_model_file_write(ls_model_file *file, const void *bytes, int64_t size, ls_error *err) {
    if (!file->existing) return ls_draft_write(&file->draft, bytes, size, err);
    char piece[16 * LS_KIB];
    for (int64_t at = 0; at < size; at += LS_SIZEOF(piece)) {
        size_t length = (size_t)ls_min(LS_SIZEOF(piece), size - at);
        if (fread(piece, 1, length, file->existing) != length ||
            memcmp(piece, (const char *)bytes + at, length) != 0)
            return refuse(file, err);
    }
    return 0;
}

int ls_model_file_close(ls_model_file *file, int status, ls_error *err) {
    if (!status && !file->existing) status = ls_draft_publish(&file->draft, err);
    if (!status && file->existing && getc(file->existing) != EOF) status = refuse(file, err);
    if (file->existing) (void)fclose(file->existing);
    file->existing = NULL;
    ls_draft_close(&file->draft);
    return status;
}
