/* Calls the common_* functions of a Slurm cgroup plugin: driver PLUGIN, with libslurmfull preloaded.
 * With no input, it prints whether the plugin can wait for a move. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

#include "script.h"

/* The plugins refer to slurmd's configuration, and these functions do not use it. */
void *conf;

typedef struct { void *ns; char *name, *path; uid_t uid; gid_t gid; int fd; } cgroup_t;

static void *plugin;

static void *find(const char *name)
{
    void *function = dlsym(plugin, name);
    if (!function) {
        printf("%s\n", dlerror());
        exit(CANNOT_DRIVE);
    }
    return function;
}
#define CALL(name, types, ...) ((int(*) types)find("common_" name))(__VA_ARGS__)

static int call(const char *name, char *cgroup_path, char words[][WORD_LEN], int count, FILE *values)
{
    static cgroup_t handle = {.name = "job", .fd = -1};
    cgroup_t *cgroup = &handle;
    cgroup->path = cgroup_path;
    pid_t named[ARGUMENTS_MAX], *pids = NULL;
    uint64_t *numbers = NULL;
    char path[4096], *text = NULL;
    size_t len = 0;
    int status, found = 0;
    for (int index = 0; index < count; index++)
        named[index] = atoi(words[index]);
    snprintf(path, sizeof path, "%s/pids.max", cgroup->path);

    if (!strcmp(name, "instantiate")) return CALL("cgroup_instantiate", (cgroup_t *), cgroup);
    if (!strcmp(name, "delete")) return CALL("cgroup_delete", (cgroup_t *), cgroup);
    if (!strcmp(name, "lock")) return CALL("cgroup_lock", (cgroup_t *), cgroup);
    if (!strcmp(name, "unlock")) return CALL("cgroup_unlock", (cgroup_t *), cgroup);
    if (!strcmp(name, "move")) return CALL("cgroup_move_process", (cgroup_t *, pid_t), cgroup, named[0]);
    if (!strcmp(name, "add-pids")) return CALL("cgroup_add_pids", (cgroup_t *, pid_t *, int), cgroup, named, count);
    if (!strcmp(name, "set-text")) return CALL("cgroup_set_param", (cgroup_t *, char *, char *), cgroup, "pids.max", words[0]);
    if (!strcmp(name, "set-number"))
        return CALL("cgroup_set_uint64_param", (cgroup_t *, char *, uint64_t), cgroup, "pids.max", strtoull(words[0], NULL, 10));
    if (!strcmp(name, "wait-moved"))
        return ((bool (*)(cgroup_t *, pid_t, const char *))find("common_cgroup_wait_pid_moved"))(cgroup, named[0], "job") - 1;

    if (!strcmp(name, "get-pids"))
        status = CALL("cgroup_get_pids", (cgroup_t *, pid_t **, int *), cgroup, &pids, &found);
    else if (!strcmp(name, "get-text"))
        status = CALL("cgroup_get_param", (cgroup_t *, char *, char **, size_t *), cgroup, "pids.max", &text, &len);
    else if (dlsym(plugin, "common_file_read_uints"))
        status = CALL("file_read_uints", (char *, uint64_t **, int *, int), path, &numbers, &found, 64);
    else
        status = CALL("file_read_uint64s", (char *, uint64_t **, int *), path, &numbers, &found);
    for (size_t index = 0; status == 0 && index < len + (size_t)found; index++)
        fprintf(values, " %lu", text ? (uint8_t)text[index] : pids ? (uint64_t)pids[index] : numbers[index]);
    return status;
}

int main(int count, char **arguments)
{
    static char path[4096];
    if (count != 2 || !(plugin = dlopen(arguments[1], RTLD_LAZY))) {
        printf("%s\n", count == 2 ? dlerror() : "usage: driver PLUGIN");
        return CANNOT_DRIVE;
    }
    find("common_cgroup_delete");
    if (scanf("%4095s", path) != 1)
        return puts(dlsym(plugin, "common_cgroup_wait_pid_moved") ? "waits" : "") < 0;
    return play_script(path);
}
