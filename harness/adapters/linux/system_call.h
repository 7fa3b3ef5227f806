/* System calls on x86-64 without a C library. */

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long u64;

enum {
    SYS_READ = 0, SYS_WRITE = 1, SYS_OPEN = 2, SYS_CLOSE = 3, SYS_STAT = 4, SYS_POLL = 7, SYS_LSEEK = 8,
    SYS_MMAP = 9, SYS_RT_SIGACTION = 13, SYS_RT_SIGPROCMASK = 14, SYS_IOCTL = 16, SYS_DUP2 = 33,
    SYS_NANOSLEEP = 35, SYS_CLONE = 56, SYS_FORK = 57, SYS_EXECVE = 59, SYS_EXIT = 60, SYS_WAIT4 = 61, SYS_KILL = 62,
    SYS_FCNTL = 72, SYS_CHDIR = 80, SYS_RENAME = 82, SYS_MKDIR = 83, SYS_RMDIR = 84, SYS_UNLINK = 87, SYS_SYMLINK = 88,
    SYS_CHMOD = 90, SYS_CHOWN = 92, SYS_UMASK = 95, SYS_SETRESUID = 117, SYS_SETRESGID = 119, SYS_SCHED_SETPARAM = 142,
    SYS_SCHED_GETPARAM = 143, SYS_SCHED_SETSCHEDULER = 144, SYS_MOUNT = 165, SYS_TKILL = 200, SYS_FUTEX = 202, SYS_SCHED_SETAFFINITY = 203,
    SYS_GETDENTS64 = 217, SYS_EXIT_GROUP = 231, SYS_WAITID = 247, SYS_OPENAT = 257, SYS_UNLINKAT = 263,
    SYS_UNSHARE = 272, SYS_DUP3 = 292, SYS_SETNS = 308, SYS_FINIT_MODULE = 313, SYS_CLONE3 = 435,
};
enum { O_RDONLY = 0, O_WRONLY = 1, O_RDWR = 2, O_NOCTTY = 0400, O_DIRECTORY = 0200000, O_PATH = 010000000 };
enum { ENOENT = 2, EBADF = 9, EAGAIN = 11, ETIMEDOUT = 110 };
enum { SIGKILL = 9, SIGUSR1 = 10, SIGCHLD = 17 };
enum { CLONE_VM = 0x100, CLONE_FS = 0x200, CLONE_FILES = 0x400, CLONE_SIGHAND = 0x800, CLONE_PARENT = 0x8000,
       CLONE_THREAD = 0x10000, CLONE_CHILD_CLEARTID = 0x200000, CLONE_NEWCGROUP = 0x2000000, CLONE_NEWPID = 0x20000000 };

static long call6(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
#define PADDED(number, a, b, c, d, e, f, ...) call6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define call(...) PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* A virtual clock jumps ahead while all tasks are idle, so this costs little. It outlasts RCU's grace
 * periods, the pause between two notifications, and the second for which v1 keeps a list. */
static void settle(void)
{
    static const long time[2] = {1, 200000000};
    call(SYS_NANOSLEEP, time);
}
