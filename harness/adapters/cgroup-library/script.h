/* Plays a script of calls on a library of cgroup helpers.
 *
 * Standard input has the cgroup's path, and then a line for each call: its name, the number of its
 * arguments, and those. What each returns goes to the simulator as "note STATUS VALUE...". */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ARGUMENTS_MAX = 16, WORD_LEN = 32, SECONDS_MAX = 3600, CANNOT_DRIVE = 2 };

/* Returns the status, and appends the values to the note. */
static int call(const char *name, char *path, char words[][WORD_LEN], int count, FILE *values);

/* Returns the driver's exit status. */
static int play_script(char *path)
{
    static char name[WORD_LEN], words[ARGUMENTS_MAX][WORD_LEN], note[1 << 16];
    int count, simulator = open("/dev/understudy", O_WRONLY);
    /* Time is virtual, so a call that never returns is found at once. */
    alarm(SECONDS_MAX);
    while (scanf("%31s %d", name, &count) == 2 && count <= ARGUMENTS_MAX) {
        char *values;
        size_t len;
        FILE *stream = open_memstream(&values, &len);
        for (int index = 0; index < count; index++)
            if (scanf("%31s", words[index]) != 1)
                return CANNOT_DRIVE;
        int status = call(name, path, words, count, stream);
        fclose(stream);
        snprintf(note, sizeof note, "note %d%s", status, values);
        if (write(simulator, note, strlen(note)) < 0)
            return CANNOT_DRIVE;
    }
    return 0;
}
