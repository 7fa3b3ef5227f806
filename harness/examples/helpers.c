/* A library of cgroup helpers that keeps the contract:
 *
 *     cc -shared -fPIC helpers.c -o helpers.so && understudy check cgroup --subject library=helpers.so
 *
 * For a library of your own, each of these functions would be one line that calls it. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TRIES = 12, PAUSE_MICROSECONDS = 500000, TEXT_LEN_MAX = 1 << 16 };

static int open_file(const char *cgroup, const char *file, int flags)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", cgroup, file);
    return open(path, flags);
}

int understudy_cgroup_instantiate(const char *cgroup)
{
    struct stat found;
    if (mkdir(cgroup, 0755) == 0)
        return 0;
    return stat(cgroup, &found) == 0 && S_ISDIR(found.st_mode) ? 0 : -1;
}

int understudy_cgroup_delete(const char *cgroup)
{
    for (int tries = 0; tries < TRIES; tries++) {
        if (rmdir(cgroup) == 0 || errno == ENOENT)
            return 0;
        usleep(PAUSE_MICROSECONDS);
    }
    return -1;
}

int understudy_cgroup_set_text(const char *cgroup, const char *file, const char *text)
{
    ssize_t written;
    int fd = open_file(cgroup, file, O_WRONLY);
    if (fd < 0)
        return -1;
    do
        written = write(fd, text, strlen(text));
    while (written < 0 && errno == EINTR);
    close(fd);
    return written < 0 ? -1 : 0;
}

int understudy_cgroup_get_text(const char *cgroup, const char *file, char **text)
{
    ssize_t len = 0, got;
    int fd = open_file(cgroup, file, O_RDONLY);
    if (fd < 0)
        return -1;
    *text = calloc(TEXT_LEN_MAX + 1, 1);
    do {
        got = read(fd, *text + len, TEXT_LEN_MAX - len);
        if (got > 0)
            len += got;
    } while (got > 0 || (got < 0 && errno == EINTR));
    close(fd);
    return got < 0 ? -1 : 0;
}

int understudy_cgroup_set_number(const char *cgroup, const char *file, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%ju", (uintmax_t)number);
    return understudy_cgroup_set_text(cgroup, file, text);
}

int understudy_cgroup_get_number(const char *cgroup, const char *file, uint64_t *number)
{
    char *text;
    if (understudy_cgroup_get_text(cgroup, file, &text))
        return -1;
    *number = strcmp(text, "max\n") ? strtoull(text, NULL, 10) : UINT64_MAX;
    return 0;
}

int understudy_cgroup_move(const char *cgroup, pid_t pid)
{
    return understudy_cgroup_set_number(cgroup, "cgroup.procs", pid);
}

int understudy_cgroup_add_pids(const char *cgroup, const pid_t *pids, int count)
{
    int status = 0;
    for (int index = 0; index < count; index++)
        status |= understudy_cgroup_move(cgroup, pids[index]);
    return status;
}

static bool has(const pid_t *pids, int count, pid_t pid)
{
    for (int index = 0; index < count; index++)
        if (pids[index] == pid)
            return true;
    return false;
}

int understudy_cgroup_get_pids(const char *cgroup, pid_t **pids, int *count)
{
    char *text;
    if (understudy_cgroup_get_text(cgroup, "cgroup.procs", &text))
        return -1;
    *pids = calloc(strlen(text) + 1, sizeof **pids);
    *count = 0;
    for (char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n"))
        if (!has(*pids, *count, atoi(line)))
            (*pids)[(*count)++] = atoi(line);
    return 0;
}

int understudy_cgroup_wait_moved(const char *cgroup, pid_t pid)
{
    for (int tries = 0; tries < TRIES; tries++) {
        pid_t *pids;
        int count;
        if (understudy_cgroup_get_pids(cgroup, &pids, &count) == 0 && !has(pids, count, pid))
            return 0;
        /* Only an empty cgroup can be removed. */
        if (access(cgroup, F_OK) && errno == ENOENT)
            return 0;
        usleep(PAUSE_MICROSECONDS);
    }
    return -1;
}
