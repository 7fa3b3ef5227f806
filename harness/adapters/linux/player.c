/* Plays a program of system calls, in a guest and on the simulator alike. calls/image.rs describes it.
 *
 * The program is the file that is open as standard input. It is mapped at a fixed address, so its arguments are
 * ready to use, and its results stay in the file. The first process only directs: it hands each step to a task, and
 * goes on once that has returned or sleeps. */

#include "system_call.h"

enum { BASE = 0x10000000, TASKS = 8, IMAGE_FD = 100, PID_LEN = 7, NO_PID = 9999999 };
enum kind { CALL, BEGIN, FINISH, FORK, THREAD, EXECUTE, EXIT, REAP };
enum ending { ABSENT, AT_ONCE, AFTER_WAITING, INTERRUPTED };
enum state { IDLE, POSTED, ENTERED, DONE };
enum life { UNBORN, ALIVE, ZOMBIE, GONE };
enum { FUTEX_WAIT, FUTEX_WAKE };

struct step {
    u64 kind, task, settles;
    /* The task that is born, or whose pid goes to `pid_place`. */
    u64 other;
    char *pid_place;
    /* The numbers for the descriptors that the call opens. */
    u64 yields_len;
    long yields[2];
    long number, arguments[6];
    long result;
    u64 ending;
};

struct task {
    _Atomic u32 state;
    /* The kernel clears it when a thread ends. */
    _Atomic u32 is_running;
    u32 life, process;
    struct step *step;
};

struct image {
    u64 count, has_virtual_time;
    /* The cgroup to work in, and the controllers to enable for it. */
    const char *top, *controllers;
    u64 controllers_len;
    u64 has_cleaned_up;
    u64 pids[TASKS];
    struct task tasks[TASKS];
    struct step steps[];
};

#define IMAGE ((struct image *)BASE)

static _Alignas(16) u8 stacks[TASKS][16384];

/* Leaves the rest of the place as it is. */
static void put_pid(char *place, u64 pid)
{
    int len = 1;
    for (u64 rest = pid / 10; rest > 0; rest /= 10)
        len++;
    for (u64 rest = pid; len > 0; rest /= 10)
        place[--len] = (char)('0' + rest % 10);
}

static void set_state(struct task *task, enum state state)
{
    task->state = state;
    call(SYS_FUTEX, &task->state, FUTEX_WAKE, TASKS);
}

/* If `old` is not open, `new` is closed too. */
static void move_descriptor(long old, long new)
{
    enum { F_GETFD = 1, O_CLOEXEC = 02000000 };
    long flags = call(SYS_FCNTL, old, F_GETFD);
    if (flags < 0) {
        call(SYS_CLOSE, new);
        return;
    }
    call(SYS_DUP3, old, new, flags ? O_CLOEXEC : 0);
    call(SYS_CLOSE, old);
}

/* Descriptors 0 and 1 are kept free, so they are the ones that a call opens. */
static long make_call(struct task *self, const struct step *step)
{
    const long *word = step->arguments;
    self->state = ENTERED;
    long result = call(step->number, word[0], word[1], word[2], word[3], word[4], word[5]);
    for (u64 fd = 0; fd < step->yields_len; fd++)
        move_descriptor((long)fd, step->yields[fd]);
    return result;
}

static _Noreturn void obey(struct task *self);

static long start_task(u64 number, u64 flags)
{
    struct task *child = &IMAGE->tasks[number];
    child->is_running = 1;
    long result = SYS_CLONE;
    register long cleared __asm__("r10") = (long)&child->is_running;
    __asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; mov %%rdx, %%rdi; call *%%rbx; 1:"
                     : "+a"(result) : "D"(flags), "S"(stacks + number + 1), "d"(child), "r"(cleared), "b"(obey)
                     : "rcx", "r11", "memory");
    if (result < 0)
        return result;
    IMAGE->pids[number] = (u64)result;
    return 0;
}

static long execute(u64 number)
{
    char name[] = {(char)('0' + number), 0};
    const char *arguments[] = {"player", name, 0};
    return call(SYS_EXECVE, "/proc/self/exe", arguments, arguments + 2);
}

static _Noreturn void obey(struct task *self)
{
    const u64 thread_flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
    for (;;) {
        u32 state = self->state;
        if (state != POSTED) {
            call(SYS_FUTEX, &self->state, FUTEX_WAIT, state);
            continue;
        }
        struct step *step = self->step;
        switch (step->kind) {
        /* Every process is the director's child, so that only the director reaps. */
        case FORK: step->result = start_task(step->other, CLONE_PARENT | SIGCHLD); break;
        case THREAD: step->result = start_task(step->other, thread_flags); break;
        case EXECUTE: step->result = execute(step->task); break;
        case EXIT: call(self->process == step->task ? SYS_EXIT_GROUP : SYS_EXIT); break;
        default: step->result = make_call(self, step);
        }
        set_state(self, DONE);
    }
}

static int is_asleep(u64 number)
{
    char path[] = "/proc/////////stat", text[128];
    put_pid(path + 6, IMAGE->pids[number]);
    long fd = call(SYS_OPEN, path, O_RDONLY), len = call(SYS_READ, fd, text, sizeof text);
    call(SYS_CLOSE, fd);
    for (long at = 0; at + 2 < len; at++)
        if (text[at] == ')')
            return text[at + 2] == 'S';
    return 0;
}

/* Says whether a task has finished its step. If not, it sleeps in its call. No answer depends on real time. */
static int has_returned(u64 number)
{
    static const long tick[2] = {0, 1000000}, virtual_patience[2] = {3, 0};
    struct task *task = &IMAGE->tasks[number];
    for (;;) {
        u32 state = task->state;
        if (state == DONE)
            return 1;
        const long *time = IMAGE->has_virtual_time ? virtual_patience : tick;
        if (call(SYS_FUTEX, &task->state, FUTEX_WAIT, state, time) != -ETIMEDOUT || state != ENTERED)
            continue;
        /* The simulator has acted on all that came before the first look when it answers the second. */
        if (IMAGE->has_virtual_time || (is_asleep(number) && is_asleep(number)))
            return task->state == DONE;
    }
}

static void finish(struct step *step)
{
    if (has_returned(step->task))
        return;
    step->ending = INTERRUPTED;
    do
        call(SYS_TKILL, IMAGE->pids[step->task], SIGUSR1);
    while (!has_returned(step->task));
}

static void forget_threads_of(u64 process)
{
    for (u64 number = 0; number < TASKS; number++)
        if (number != process && IMAGE->tasks[number].life == ALIVE && IMAGE->tasks[number].process == process)
            IMAGE->tasks[number].life = GONE;
}

static void await_exit(u64 number)
{
    enum { P_PID = 1, WEXITED = 4, WNOWAIT = 0x1000000 };
    struct task *task = &IMAGE->tasks[number];
    if (task->process == number) {
        u64 information[16];
        call(SYS_WAITID, P_PID, IMAGE->pids[number], information, WEXITED | WNOWAIT);
        forget_threads_of(number);
        task->life = ZOMBIE;
    } else {
        while (task->is_running)
            call(SYS_FUTEX, &task->is_running, FUTEX_WAIT, 1);
        task->life = GONE;
    }
}

static void reap(u64 number)
{
    call(SYS_WAIT4, IMAGE->pids[number]);
    IMAGE->tasks[number].life = GONE;
}

/*
 * In a guest, a task that waits has a lower priority. If it could take the CPU from the one that wakes it, the kernel's worker
 * might announce a file before that call ends, and the order of inotify's events would be the scheduler's choice.
 */
static void lower_priority(u64 number, int distance)
{
    int priority = 0;
    call(SYS_SCHED_GETPARAM, 0, &priority);
    priority -= distance;
    if (priority > 0)
        call(SYS_SCHED_SETPARAM, IMAGE->pids[number], &priority);
}

static void direct(struct step *step)
{
    struct task *task = &IMAGE->tasks[step->task], *other = &IMAGE->tasks[step->other];
    int gives_birth = step->kind == FORK || step->kind == THREAD;
    if (task->life != (step->kind == REAP ? ZOMBIE : ALIVE) || (gives_birth && other->life != UNBORN))
        return;
    step->ending = AT_ONCE;
    if (step->kind == REAP) {
        reap(step->task);
        return;
    }
    if (step->kind == FINISH) {
        finish(task->step);
        lower_priority(step->task, 0);
        return;
    }
    if (step->kind == BEGIN)
        lower_priority(step->task, 1);
    if (step->pid_place)
        put_pid(step->pid_place, other->life == ALIVE || other->life == ZOMBIE ? IMAGE->pids[step->other] : NO_PID);
    task->step = step;
    set_state(task, POSTED);
    if (step->kind == EXIT)
        await_exit(step->task);
    else if (step->kind != BEGIN)
        finish(step);
    else if (!has_returned(step->task))
        step->ending = AFTER_WAITING;

    if (gives_birth && step->result == 0) {
        other->life = ALIVE;
        other->process = step->kind == FORK ? (u32)step->other : task->process;
    } else if (step->kind == EXECUTE && step->result == 0) {
        forget_threads_of(step->task);
    }
}

static long remove_tree(long parent, const char *name)
{
    enum { DT_DIR = 4, AT_REMOVEDIR = 0x200 };
    u8 entries[1024];
    long folder = call(SYS_OPENAT, parent, name, O_DIRECTORY), len;
    while ((len = call(SYS_GETDENTS64, folder, entries, sizeof entries)) > 0)
        for (u8 *entry = entries; entry < entries + len; entry += entry[16] | entry[17] << 8)
            if (entry[18] == DT_DIR && entry[19] != '.')
                remove_tree(folder, (char *)entry + 19);
    call(SYS_CLOSE, folder);
    return call(SYS_UNLINKAT, parent, name, AT_REMOVEDIR);
}

static void clean_up(void)
{
    for (u64 number = 0; number < TASKS; number++) {
        struct task *task = &IMAGE->tasks[number];
        if (task->process == number && (task->life == ALIVE || task->life == ZOMBIE)) {
            call(SYS_KILL, IMAGE->pids[number], SIGKILL);
            reap(number);
        }
    }
    long result = remove_tree(0, IMAGE->top);
    IMAGE->has_cleaned_up = result == 0 || result == -ENOENT;
}

static _Noreturn void play(void)
{
    for (long fd = 0; fd < IMAGE_FD; fd++)
        call(SYS_CLOSE, fd);
    call(SYS_UMASK, 022);
    if (call(SYS_MKDIR, IMAGE->top, 0755) < 0 || call(SYS_CHDIR, IMAGE->top) < 0)
        call(SYS_EXIT_GROUP, 1);
    long fd = call(SYS_OPEN, "../cgroup.subtree_control", O_WRONLY);
    call(SYS_WRITE, fd, IMAGE->controllers, IMAGE->controllers_len);
    call(SYS_CLOSE, fd);
    if (start_task(0, SIGCHLD) < 0)
        call(SYS_EXIT_GROUP, 1);
    IMAGE->tasks[0].life = ALIVE;
    for (struct step *step = IMAGE->steps; step < IMAGE->steps + IMAGE->count; step++) {
        direct(step);
        if (IMAGE->has_virtual_time && step->settles)
            settle();
    }
    clean_up();
    for (;;)
        call(SYS_EXIT_GROUP, 0);
}

static void do_nothing(void) {}

__attribute__((naked)) static void return_from_signal(void) { __asm__("mov $15, %eax; syscall"); }

/* With an argument, it is that task, and has just executed itself. */
__attribute__((used)) static _Noreturn void begin(const long *stack)
{
    enum { SA_RESTORER = 0x4000000, SIG_SETMASK = 2, READ_WRITE = 3, SHARED_FIXED = 0x11, SEEK_END = 2 };
    static const struct { void (*handler)(void); u64 flags; void (*restorer)(void); u64 mask; } action = {
        do_nothing, SA_RESTORER, return_from_signal, 0};
    int is_task = stack[0] > 1;
    if (!is_task)
        call(SYS_DUP2, 0, IMAGE_FD);
    call(SYS_RT_SIGACTION, SIGUSR1, &action, 0, sizeof action.mask);
    call(SYS_RT_SIGPROCMASK, SIG_SETMASK, &action.mask, 0, sizeof action.mask);
    if (call(SYS_MMAP, BASE, call(SYS_LSEEK, IMAGE_FD, 0, SEEK_END), READ_WRITE, SHARED_FIXED, IMAGE_FD) != BASE)
        call(SYS_EXIT_GROUP, 1);
    if (!is_task)
        play();
    struct task *self = &IMAGE->tasks[*(const char *)stack[2] - '0'];
    set_state(self, DONE);
    obey(self);
}

__attribute__((naked)) void _start(void);
void _start(void) { __asm__("mov %rsp, %rdi; call begin"); }
