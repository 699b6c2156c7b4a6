#include "data/text/vocabulary.h"

#include "data/hdf5/contents.h"
#include "data/text/unicode.h"

enum { RUN = 64, LARGEST_VOCABULARY = 1 << 24 };

static int read_words(const char **words, ls_array *array, int64_t count, const char *path,
                      ls_pool *pool, ls_error *err) {
    char run[RUN][LS_NAME_BYTES];
    for (int64_t i = 0; i < count; i++) {
        if (i % RUN == 0) LS_TRY(ls_array_read(run, array, i, ls_min(RUN, count - i), err));
        if (!ls_is_utf8(run[i % RUN]))
            return LS_REFUSE(err, "%s: the vocabulary is not UTF-8 text; pack it again", path);
        LS_TRY(LS_PRINT(words[i], pool, err, "%s", run[i % RUN]));
    }
    return 0;
}

int ls_read_vocabulary(lockstep_strings *words, const char *path, ls_pool *pool, ls_error *err) {
    ls_array_facts facts;
    LS_TRY(ls_find_array(&facts, path, LS_VOCABULARY_NAME, err));
    int64_t count = facts.dims[0];
    if (facts.element.kind != LS_STRING || facts.rank != 1 || count < 2 ||
        count > LARGEST_VOCABULARY)
        return LS_REFUSE(err, "%s: holds no vocabulary; name a file that was packed from text",
                         path);
    const char **items;
    LS_TRY(LS_NEW(items, count, pool, err));
    *words = (lockstep_strings){items, (int)count};
    ls_array *array = ls_array_new(pool, err);
    int status = array ? ls_array_open(array, path, &facts, err) : LOCKSTEP_NO_FIT;
    if (!status) status = read_words(items, array, count, path, pool, err);
    ls_array_close(array);
    return status;
}
