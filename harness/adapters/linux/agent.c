/* The only program in a conformance guest. It mounts the hierarchies, and then carries out batches
 * of operations from memory that it shares with the host. wire.rs describes them.
 *
 * It needs no C library, so any host with clang can build it. Operations run in a pid namespace,
 * where the agent is process 1 and can choose each new pid. The other tasks are puppets that share
 * its memory and its descriptors, so they use no memory that a cgroup would be charged for. */

#include "system_call.h"

#define CLONE_INTO_CGROUP (1UL << 33)

enum kind {
    MKDIR, RMDIR, UNLINK, SYMLINK, RENAME, LIST, STAT, CHMOD, CHOWN, READ, WRITE, OPEN, CLOSE, READ_FROM,
    WRITE_TO, SEEK, POLL, FORK, FORK_INTO, THREAD, KILL, EXIT_THREAD, REAP, SET_USER, PING, MOUNT,
    LOAD_MODULE, CONTROL_LOOP, ENTER, UNSHARE, JOIN_NAMESPACE, REMOUNT, PLAY,
};

/* Two strings follow, each with a NUL after it, and then padding to four bytes. */
struct request { u32 kind, actor, a, b, first_len, second_len; };
/* As many bytes follow as a positive result says, with the same padding. */
struct reply { int result; };

struct puppet {
    u32 pid;
    /* 1 while a job waits, and 2 when it is done. */
    _Atomic u32 state;
    const struct request *job;
    u8 *out;
    long result;
    _Alignas(16) u8 stack[4096];
};

/* No number that is written to cgroup.event_control names one of these. */
enum { DOORBELL = 700, TRANSIENT = 701, FIRST_SLOT = 710 };
enum { SHARED_LEN = 32 << 20, READ_LEN_MAX = 1 << 16, PUPPETS_MAX = 1024 };

static struct puppet puppets[PUPPETS_MAX];
static u8 entries[8192];

static u64 padded(u64 len) { return (len + 3) & ~3UL; }
static const char *first(const struct request *request) { return (const char *)(request + 1); }
static const char *second(const struct request *request) { return first(request) + request->first_len + 1; }

/* Gives a descriptor a fixed number. */
static long keep_as(long fd, long number)
{
    if (fd < 0)
        return fd;
    call(SYS_DUP2, fd, number);
    call(SYS_CLOSE, fd);
    return 0;
}

static long read_all(u8 *out)
{
    for (long len = 0;;) {
        long got = call(SYS_READ, TRANSIENT, out + len, READ_LEN_MAX);
        if (got <= 0)
            return got < 0 ? got : len;
        len += got;
    }
}

static long list(u8 *out)
{
    for (long len = 0;;) {
        long got = call(SYS_GETDENTS64, TRANSIENT, entries, sizeof entries);
        if (got <= 0)
            return got < 0 ? got : len;
        for (u8 *entry = entries; entry < entries + got; entry += entry[16] | entry[17] << 8) {
            for (u8 *letter = entry + 19; *letter; letter++)
                out[len++] = *letter;
            if (entry[18] == 4)
                out[len++] = '/';
            out[len++] = '\n';
        }
    }
}

/* A write that is cut short is no error that the model knows. */
static long write_once(long fd, const char *bytes, long len)
{
    long written = call(SYS_WRITE, fd, bytes, len);
    return written < 0 ? written : written == len ? 0 : -4095;
}

static long with_file(const struct request *request, u8 *out)
{
    long flags = request->kind == WRITE ? O_WRONLY : request->kind == LIST ? O_DIRECTORY : request->kind == CONTROL_LOOP ? O_RDWR : O_RDONLY;
    long result = keep_as(call(SYS_OPEN, first(request), flags), TRANSIENT);
    if (result < 0)
        return result;
    switch (request->kind) {
    case READ: result = read_all(out); break;
    case LIST: result = list(out); break;
    case WRITE: result = write_once(TRANSIENT, second(request), request->second_len); break;
    case JOIN_NAMESPACE: result = call(SYS_SETNS, TRANSIENT, CLONE_NEWCGROUP); break;
    case LOAD_MODULE: result = call(SYS_FINIT_MODULE, TRANSIENT, second(request)); break;
    default: result = call(SYS_IOCTL, TRANSIENT, request->a, request->b); result = result < 0 ? result : 0;
    }
    call(SYS_CLOSE, TRANSIENT);
    return result;
}

static long remount_v2(const char *options)
{
    enum { MS_NOSUID = 2, MS_NODEV = 4, MS_NOEXEC = 8, MS_REMOUNT = 32 };
    /* Only a hybrid layout has this file. */
    int is_hybrid = call(SYS_STAT, "unified/cgroup.procs", entries) == 0 && call(SYS_STAT, "cgroup.procs", entries) < 0;
    return call(SYS_MOUNT, 0, is_hybrid ? "unified" : ".", 0, MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOEXEC, options);
}

/* Leaves the file open. */
static long save(const char *path, const char *bytes, long len)
{
    enum { O_CREAT = 0100, O_TRUNC = 01000 };
    long result = keep_as(call(SYS_OPEN, path, O_RDWR | O_CREAT | O_TRUNC, 0777), TRANSIENT);
    return result < 0 ? result : write_once(TRANSIENT, bytes, len);
}

/* The two strings are a program and its standard input, which it changes. Returns that. */
static long play(const struct request *request, u8 *out)
{
    static const char *const arguments[] = {"/player", 0};
    long result = save(arguments[0], first(request), request->first_len);
    call(SYS_CLOSE, TRANSIENT);
    if (result < 0 || (result = save("/input", second(request), request->second_len)) < 0)
        return result;
    long child = call(SYS_FORK);
    if (child == 0) {
        /* It needs a real-time priority below its own. */
        static const int priority = 2;
        call(SYS_SCHED_SETPARAM, 0, &priority);
        call(SYS_DUP2, TRANSIENT, 0);
        call(SYS_EXECVE, arguments[0], arguments, arguments + 1);
        call(SYS_EXIT, 1);
    }
    call(SYS_WAIT4, child);
    call(SYS_LSEEK, TRANSIENT, 0);
    result = read_all(out);
    call(SYS_CLOSE, TRANSIENT);
    return result;
}

static long perform(const struct request *request, u8 *out);

static _Noreturn void obey(struct puppet *self)
{
    for (;;) {
        u32 state = self->state;
        if (state != 1) {
            call(SYS_FUTEX, &self->state, 128, state);
            continue;
        }
        const struct request *job = self->job;
        int exits = job->kind == EXIT_THREAD;
        self->result = exits ? 0 : perform(job, self->out);
        self->state = 2;
        call(SYS_FUTEX, &self->state, 129, 1);
        if (exits)
            call(SYS_EXIT);
    }
}

static struct puppet *puppet_with(u32 pid)
{
    for (struct puppet *puppet = puppets; puppet < puppets + PUPPETS_MAX; puppet++)
        if (puppet->pid == pid)
            return puppet;
    return 0;
}

static long give_birth(const struct request *request)
{
    struct puppet *child = puppet_with(request->a);
    child = child ? child : puppet_with(0);
    if (!child)
        return -4094;
    child->pid = request->a;
    child->state = 0;
    struct { u64 flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid, set_tid_size, cgroup; } arguments = {
        CLONE_VM | CLONE_FS | CLONE_FILES, 0, 0, 0, 0, (u64)child->stack, sizeof child->stack, 0, 0, 0, 0};
    /* Every process is the agent's child, so that only the agent reaps. */
    if (request->kind == THREAD)
        arguments.flags |= CLONE_THREAD | CLONE_SIGHAND;
    else if (request->actor != 1)
        arguments.flags |= CLONE_PARENT;
    else
        arguments.exit_signal = 17;
    if (request->kind == FORK_INTO) {
        long opened = keep_as(call(SYS_OPEN, first(request), O_PATH), TRANSIENT);
        if (opened < 0)
            return opened;
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = TRANSIENT;
    }
    long result = SYS_CLONE3;
    __asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; mov %%rdx, %%rdi; call *%%rbx; 1:"
                     : "+a"(result) : "D"(&arguments), "S"(sizeof arguments), "d"(child), "b"(obey)
                     : "rcx", "r11", "memory");
    call(SYS_CLOSE, TRANSIENT);
    return result < 0 ? result : result == request->a ? 0 : -4093;
}

/* Returns minus an errno, or the number of bytes that it has put in `out`. */
static long perform(const struct request *request, u8 *out)
{
    long slot = FIRST_SLOT + request->a, result;
    struct { int fd; short wanted, got; } polled = {(int)slot, 2, 0};
    switch (request->kind) {
    case MKDIR: return call(SYS_MKDIR, first(request), request->a);
    case RMDIR: return call(SYS_RMDIR, first(request));
    case UNLINK: return call(SYS_UNLINK, first(request));
    case SYMLINK: return call(SYS_SYMLINK, second(request), first(request));
    case RENAME: return call(SYS_RENAME, first(request), second(request));
    case STAT: return (result = call(SYS_STAT, first(request), out)) < 0 ? result : 144;
    case CHMOD: return call(SYS_CHMOD, first(request), request->a);
    case CHOWN: return call(SYS_CHOWN, first(request), request->a, request->b);
    case LIST: case READ: case WRITE: case LOAD_MODULE: case CONTROL_LOOP: case JOIN_NAMESPACE:
        return with_file(request, out);
    case OPEN: return keep_as(call(SYS_OPEN, first(request), request->b, 0644), slot);
    case CLOSE: return call(SYS_CLOSE, slot);
    case READ_FROM: return call(SYS_READ, slot, out, request->b);
    case WRITE_TO: return write_once(slot, second(request), request->second_len);
    case SEEK: return (result = call(SYS_LSEEK, slot, request->b)) < 0 ? result : 0;
    case POLL:
        call(SYS_POLL, &polled, 1, 0);
        *out = 1;
        return polled.got & 0x20 ? -EBADF : (polled.got & 2) != 0;
    case FORK: case FORK_INTO: case THREAD: return give_birth(request);
    case KILL: return call(SYS_KILL, request->a, 9);
    case REAP: return (result = call(SYS_WAIT4, request->a, 0, 0x40000001)) == 0 ? -EAGAIN : result < 0 ? result : 0;
    case SET_USER:
        result = call(SYS_SETRESGID, request->b, request->b, request->b);
        return result < 0 ? result : call(SYS_SETRESUID, request->a, request->a, request->a);
    case MOUNT: return call(SYS_MOUNT, second(request), first(request), second(request), request->a, second(request) + request->b);
    case ENTER: return call(SYS_CHDIR, first(request));
    case UNSHARE: return call(SYS_UNSHARE, CLONE_NEWCGROUP);
    case REMOUNT: return remount_v2(second(request));
    case PLAY: return play(request, out);
    default: return 0;
    }
}

static long delegate(const struct request *request, u8 *out)
{
    static const long patience[2] = {3, 0};
    struct puppet *puppet = puppet_with(request->actor);
    if (!puppet)
        return -ETIMEDOUT;
    puppet->job = request;
    puppet->out = out;
    puppet->state = 1;
    call(SYS_FUTEX, &puppet->state, 129, 1);
    while (puppet->state == 1 && call(SYS_FUTEX, &puppet->state, 128, 1, patience) != -ETIMEDOUT)
        continue;
    long result = puppet->state == 2 ? puppet->result : -ETIMEDOUT;
    puppet->state = 0;
    return result;
}

/* The host sets the top bit of `kind` where the kernel may have something left to do afterwards. */
static void run_batch(u8 *shared)
{
    u32 *header = (u32 *)shared;
    u8 *in = shared + 8, *out = shared + SHARED_LEN / 2;
    if (header[1])
        for (struct puppet *puppet = puppets; puppet < puppets + PUPPETS_MAX; puppet++)
            puppet->pid = 0;
    for (u32 left = header[0]; left > 0; left--) {
        struct request *request = (struct request *)in;
        struct reply *reply = (struct reply *)out;
        u32 settles = request->kind >> 31;
        request->kind &= 0xff;
        out += sizeof *reply;
        reply->result = (int)(request->actor == 1 ? perform(request, out) : delegate(request, out));
        out += reply->result > 0 ? padded((u64)reply->result) : 0;
        in += sizeof *request + padded(request->first_len + request->second_len + 2);
        if (settles)
            settle();
    }
    header[0] = (u32)(out - shared - SHARED_LEN / 2);
}

static _Noreturn void serve(void)
{
    /* A real-time task is not held back by a cgroup's CPU quota. */
    static const int priority = 1;
    u8 bell = '\n';
    call(SYS_SCHED_SETSCHEDULER, 0, 1, &priority);
    call(SYS_MOUNT, "proc", "/proc", "proc");
    keep_as(call(SYS_OPEN, "/sys/bus/pci/devices/0000:00:05.0/resource2", O_RDWR), TRANSIENT);
    u8 *shared = (u8 *)call(SYS_MMAP, 0, SHARED_LEN, 3, 1, TRANSIENT);
    call(SYS_CLOSE, TRANSIENT);
    keep_as(call(SYS_OPEN, "/dev/ttyS1", O_RDWR | O_NOCTTY), DOORBELL);
    /* No echo, and no translation of what is written. */
    u32 terminal[16];
    call(SYS_IOCTL, DOORBELL, 0x5401, terminal);
    terminal[1] = 0;
    terminal[3] &= ~010U;
    call(SYS_IOCTL, DOORBELL, 0x5402, terminal);
    while (call(SYS_WRITE, DOORBELL, &bell, 1) == 1 && call(SYS_READ, DOORBELL, &bell, 1) == 1)
        run_batch(shared);
    for (;;)
        call(SYS_EXIT, 1);
}

/* QEMU before 8.1 gives another CPU a turn only when this one executes `pause`, and the kernel waits
 * for a new CPU without doing so. So it boots with one, and a process pauses for it here. */
static _Noreturn void start_other_cpus(void)
{
    static const u64 first_cpu = 1;
    call(SYS_SCHED_SETAFFINITY, 0, sizeof first_cpu, &first_cpu);
    long pauser = call(SYS_FORK);
    while (pauser == 0)
        __builtin_ia32_pause();
    call(SYS_CHDIR, "/sys/devices/system/cpu");
    for (u32 cpu = 1;; cpu++) {
        char name[] = "cpu000/online", *start = name + (cpu < 10) + (cpu < 100);
        for (u32 digit = 5, rest = cpu; rest > 0; digit--, rest /= 10)
            name[digit] = (char)('0' + rest % 10);
        start[0] = 'c', start[1] = 'p', start[2] = 'u';
        if (keep_as(call(SYS_OPEN, start, O_WRONLY), TRANSIENT) < 0)
            break;
        write_once(TRANSIENT, "1", 1);
    }
    call(SYS_KILL, pauser, 9);
    call(SYS_WAIT4, pauser);
    for (;;)
        call(SYS_EXIT);
}

__attribute__((force_align_arg_pointer)) _Noreturn void _start(void);
void _start(void)
{
    for (int fd = 0; fd < 3; fd++)
        call(SYS_CLOSE, fd);
    call(SYS_UMASK, 0);
    call(SYS_MOUNT, "dev", "/dev", "devtmpfs");
    call(SYS_MOUNT, "sys", "/sys", "sysfs");
    if (call(SYS_FORK) == 0)
        start_other_cpus();
    call(SYS_WAIT4, -1);
    call(SYS_UNSHARE, CLONE_NEWPID);
    if (call(SYS_FORK) == 0)
        serve();
    call(SYS_WAIT4, -1);
    /* The kernel panics, and QEMU ends. */
    for (;;)
        call(SYS_EXIT, 1);
}
