/* The torn patch that `patch scan` predicts for glibc's system call wrappers, on a real x86-64 CPU.
 *
 * A child process puts a thread to sleep in a system call seven bytes into a function, writes a
 * correct 13-byte jump over that function, and wakes the thread. See docs/reference/patch-live.md. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* mov $SYS_read, %eax; syscall; ret */
static const unsigned char WRAPPER[] = {0xb8, 0, 0, 0, 0, 0x0f, 0x05, 0xc3};
static long (*wrapper)(int, void *, size_t);
static int channel[2];

static void *reader(void *unused) {
    char byte;
    wrapper(channel[0], &byte, 1);
    return unused;
}

static int child(int patches) {
    unsigned char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* movabs $hook, %r11; jmp *%r11 */
    unsigned char jump[13] = {0x49, 0xbb, [10] = 0x41, 0xff, 0xe3};
    ssize_t (*hook)(int, void *, size_t) = read;
    pthread_t thread;
    if (code == MAP_FAILED || pipe(channel) || setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0})) return 2;
    wrapper = memcpy(code, WRAPPER, sizeof WRAPPER);
    memcpy(jump + 2, &hook, sizeof hook);
    if (pthread_create(&thread, NULL, reader, NULL)) return 2;
    /* Long enough for the thread to block. */
    sleep(1);
    if (patches) memcpy(code, jump, sizeof jump);
    return write(channel[1], "x", 1) != 1 || pthread_join(thread, NULL);
}

int main(void) {
    for (int patches = 0; patches < 2; patches++) {
        int status;
        pid_t pid = fork();
        if (pid == 0) _exit(child(patches));
        if (pid < 0 || waitpid(pid, &status, 0) < 0) return 2;
        printf("%s: ", patches ? "patched while a thread is blocked" : "not patched");
        if (WIFSIGNALED(status)) puts(strsignal(WTERMSIG(status)));
        else printf("exits with %d\n", WEXITSTATUS(status));
    }
    return 0;
}
