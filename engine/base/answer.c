#include "base/answer.h"

#include <stdlib.h>

int ls_reply_open(ls_reply *reply, lockstep_answer *answer, ls_error *err) {
    *answer = (lockstep_answer){0};
    *reply = (ls_reply){.json = json_object(), .answer = answer};
    reply->text = open_memstream(&answer->text, &reply->length);
    return reply->text && reply->json ? 0 : LS_FAIL(err, "no memory left for the answer");
}

int ls_reply_close(ls_reply *reply, int status, ls_error *err) {
    bool whole = reply->text && !fclose(reply->text);
    reply->answer->json = json_dumps(reply->json, JSON_REAL_PRECISION(9));
    json_decref(reply->json);
    if (!status && !(whole && reply->answer->json))
        status = LS_FAIL(err, "no memory left for the answer");
    if (status) lockstep_answer_free(reply->answer);
    return status;
}
