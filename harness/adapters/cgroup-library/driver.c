/* Calls the understudy_cgroup_* functions of a user's library: driver LIBRARY. */
#include <dlfcn.h>
#include <stdint.h>

#include "script.h"

static void *library;

#define CALL(name, types, ...) ((int(*) types)dlsym(library, "understudy_cgroup_" name))(__VA_ARGS__)

static int call(const char *name, char *path, char words[][WORD_LEN], int count, FILE *values)
{
    pid_t named[ARGUMENTS_MAX], *pids = NULL;
    uint64_t number = 0;
    char *text = NULL;
    int status, found = 0;
    for (int index = 0; index < count; index++)
        named[index] = atoi(words[index]);

    if (!strcmp(name, "instantiate")) return CALL("instantiate", (char *), path);
    if (!strcmp(name, "delete")) return CALL("delete", (char *), path);
    if (!strcmp(name, "lock")) return CALL("lock", (char *), path);
    if (!strcmp(name, "unlock")) return CALL("unlock", (char *), path);
    if (!strcmp(name, "move")) return CALL("move", (char *, pid_t), path, named[0]);
    if (!strcmp(name, "wait-moved")) return CALL("wait_moved", (char *, pid_t), path, named[0]);
    if (!strcmp(name, "add-pids")) return CALL("add_pids", (char *, pid_t *, int), path, named, count);
    if (!strcmp(name, "set-text")) return CALL("set_text", (char *, char *, char *), path, "pids.max", words[0]);
    if (!strcmp(name, "set-number"))
        return CALL("set_number", (char *, char *, uint64_t), path, "pids.max", strtoull(words[0], NULL, 10));

    if (!strcmp(name, "get-pids")) {
        status = CALL("get_pids", (char *, pid_t **, int *), path, &pids, &found);
        for (int index = 0; status == 0 && index < found; index++)
            fprintf(values, " %u", (unsigned)pids[index]);
    } else if (!strcmp(name, "get-text")) {
        status = CALL("get_text", (char *, char *, char **), path, "pids.max", &text);
        for (size_t index = 0; status == 0 && text[index]; index++)
            fprintf(values, " %u", (uint8_t)text[index]);
    } else {
        status = CALL("get_number", (char *, char *, uint64_t *), path, "pids.max", &number);
        if (status == 0)
            fprintf(values, " %lu", number);
    }
    return status;
}

int main(int count, char **arguments)
{
    static char path[4096];
    if (count != 2 || !(library = dlopen(arguments[1], RTLD_NOW))) {
        printf("%s\n", count == 2 ? dlerror() : "usage: driver LIBRARY");
        return CANNOT_DRIVE;
    }
    return scanf("%4095s", path) == 1 ? play_script(path) : CANNOT_DRIVE;
}
