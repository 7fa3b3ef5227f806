/* What Open MPI's patcher needs from the rest of Open MPI, and the declarations of the C library.
 *
 * It is included before every file, and the headers that it replaces are empty. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void *malloc(size_t size);
void free(void *object);
void *memcpy(void *to, const void *from, size_t len);
void *memset(void *to, int byte, size_t len);
int memcmp(const void *left, const void *right, size_t len);
int mprotect(void *address, size_t len, int protection);
int pthread_mutex_lock(void *mutex);
int pthread_mutex_unlock(void *mutex);

/* Open MPI 4 names the CPU in one way, and Open MPI 5 in another. */
#define OPAL_IA32 1
#define OPAL_X86_64 2
#define OPAL_ARM64 3
#define OPAL_POWERPC32 4
#define OPAL_POWERPC64 5
#define OPAL_IA64 6
#if defined(__i386__)
#define OPAL_ASSEMBLY_ARCH OPAL_IA32
#define PLATFORM_ARCH_X86 1
#elif defined(__x86_64__)
#define OPAL_ASSEMBLY_ARCH OPAL_X86_64
#define PLATFORM_ARCH_X86_64 1
#elif defined(__aarch64__)
#define OPAL_ASSEMBLY_ARCH OPAL_ARM64
#define PLATFORM_ARCH_AARCH64 1
#elif defined(__powerpc64__)
#define OPAL_ASSEMBLY_ARCH OPAL_POWERPC64
#define PLATFORM_ARCH_POWERPC 1
#else
#define OPAL_ASSEMBLY_ARCH OPAL_POWERPC32
#define PLATFORM_ARCH_POWERPC 1
#endif
#if __SIZEOF_POINTER__ == 8
#define PLATFORM_ARCH_64 1
#else
#define PLATFORM_ARCH_32 1
#endif
#define HAVE___CLEAR_CACHE 1

#define BEGIN_C_DECLS
#define END_C_DECLS
#define OPAL_DECLSPEC
#define OPAL_LIKELY(condition) (condition)
#define OPAL_UNLIKELY(condition) (condition)

enum {
    OPAL_SUCCESS,
    OPAL_ERROR = -1,
    OPAL_ERR_OUT_OF_RESOURCE = -2,
    OPAL_ERR_RESOURCE_BUSY = -4,
    OPAL_ERR_BAD_PARAM = -5,
    OPAL_ERR_NOT_SUPPORTED = -8,
    OPAL_ERR_NOT_FOUND = -13,
};

typedef struct { int unused; } mca_base_module_t, mca_base_component_t, mca_base_component_data_t,
    mca_base_framework_t, opal_list_t, opal_list_item_t;
/* Room for a pthread_mutex_t, which is unlocked when it is all zeros. */
typedef struct { uint64_t words[8]; } opal_mutex_t;

void standin_append(void *patch);

#define OBJ_CLASS_DECLARATION(type) type *type##_new(void)
#define OBJ_CLASS_INSTANCE(type, parent, construct, destruct) \
    type *type##_new(void)                                    \
    {                                                         \
        type *object = malloc(sizeof(type));                  \
        if (object)                                           \
            construct(object);                                \
        return object;                                        \
    }                                                         \
    OBJ_CLASS_DECLARATION(type)
#define OBJ_NEW(type) type##_new()
#define OBJ_RELEASE(object) ((void)(object))

/* Nothing reads the log. */
#define opal_list_append(list, item) ((void)(list), standin_append(item))
#define opal_mutex_lock pthread_mutex_lock
#define opal_mutex_unlock pthread_mutex_unlock
#define opal_output(...) ((void)0)
#define opal_output_verbose(...) ((void)0)
#define opal_getpagesize() 4096
#define perror(text) ((void)(text))
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())

/* The function and the hook are given by address. */
enum { PROT_READ = 1, PROT_WRITE = 2, PROT_EXEC = 4 };
#define dlsym(handle, name) ((void)(name), (void *)0)
#define dlerror() "no symbol is known"
