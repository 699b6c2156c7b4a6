/* try_imports.c: says of each ONNX file whether it can be imported. With none, lists the operators.
 */
#include <stdio.h>

#include "import/import.h"
#include "import/operators.h"

int main(int count, char **paths) {
    for (int i = 0; count == 1 && ls_operator_at(i); i++)
        puts(ls_operator_at(i)->type);
    for (int i = 1; i < count; i++) {
        ls_document document;
        ls_imported imported;
        ls_error err;
        int status = ls_import_open(&document, paths[i], NULL, &err);
        if (!status)
            status =
                ls_import_graph(&imported, &document, ls_import_input(&document), &document.pool);
        for (char *end = err.message; status && (end = strchr(end, '\n'));)
            *end = ' ';
        puts(status ? err.message : "ok");
        ls_document_close(&document);
    }
    return 0;
}
