/* What the adapter and each build of the driver share. It needs no other header. */
typedef __UINT64_TYPE__ u64;

enum { MODE_UNKNOWN, MODE_USER, MODE_COMPAT, MODE_KERNEL };

struct file { u64 start, len; };

/* The callers, the files, the stack's length and its bytes follow this on the wire. */
struct request {
    u64 wants_records, unwinds_kernel, has_room, build, depth, mode;
    u64 pc, sp, fp, lr;
    u64 handler, stack_address, caller_count, file_count;
};

extern struct request request;
extern u64 *kernel_callers;
extern struct file *files;

/* Returns 0 if any byte is outside the stack. */
int read_stack(void *to, u64 address, u64 len);
void record_header(void);
void record_frame(u64 address, u64 cookie, int in_kernel);
void record_footer(void);
