/* cuFile's interface, as understudy's stand-in implements it. */
#pragma once
#include <stdbool.h>
#include <stdlib.h>
#include <sys/types.h>
#include <time.h>

#include "cuda.h"

#ifdef __cplusplus
extern "C" {
#endif

/* When this file is written out, the next line gets EACH(number, name, meaning) for each code. */
#define UNDERSTUDY_CUFILE_ERRORS(EACH)

#define UNDERSTUDY_ENUMERATOR(number, name, meaning) CU_FILE_##name = number,
typedef enum CUfileOpError { UNDERSTUDY_CUFILE_ERRORS(UNDERSTUDY_ENUMERATOR) CU_FILE_SUCCESS = 0 } CUfileOpError;

#define UNDERSTUDY_MEANING(number, name, meaning) (int)code == number ? meaning:
static inline const char *cufileop_status_error(CUfileOpError code)
{
    return UNDERSTUDY_CUFILE_ERRORS(UNDERSTUDY_MEANING) code ? "no such cuFile code" : "no error";
}

typedef struct CUfileError {
    CUfileOpError err;
    CUresult cu_err;
} CUfileError_t;

enum { CUFILEOP_BASE_ERR = 5000 };
#define IS_CUFILE_ERR(code) (CUFILEOP_BASE_ERR < labs(code))
#define CUFILE_ERRSTR(code) cufileop_status_error((CUfileOpError)labs(code))
#define IS_CUDA_ERR(result) (CU_FILE_CUDA_DRIVER_ERROR == (result).err)
#define CU_FILE_CUDA_ERR(result) ((result).cu_err)

typedef struct CUfileDrvProps {
    struct {
        unsigned major_version, minor_version;
        size_t poll_thresh_size, max_direct_io_size;
        unsigned dstatusflags, dcontrolflags;
    } nvfs;
    unsigned fflags, max_device_cache_size, per_buffer_cache_size, max_device_pinned_mem_size;
    unsigned max_batch_io_size, max_batch_io_timeout_msecs;
} CUfileDrvProps_t;

CUfileError_t cuFileDriverOpen(void);
CUfileError_t cuFileDriverClose(void);
long cuFileUseCount(void);
CUfileError_t cuFileGetVersion(int *version);
CUfileError_t cuFileDriverGetProperties(CUfileDrvProps_t *properties);
CUfileError_t cuFileDriverSetPollMode(bool polls, size_t threshold_kib);
CUfileError_t cuFileDriverSetMaxDirectIOSize(size_t kib);
CUfileError_t cuFileDriverSetMaxCacheSize(size_t kib);
CUfileError_t cuFileDriverSetMaxPinnedMemSize(size_t kib);

enum CUfileFileHandleType { CU_FILE_HANDLE_TYPE_OPAQUE_FD = 1 };
typedef struct CUfileDescr_t {
    enum CUfileFileHandleType type;
    union {
        int fd;
        void *handle;
    } handle;
    const void *fs_ops;
} CUfileDescr_t;
typedef void *CUfileHandle_t;

CUfileError_t cuFileHandleRegister(CUfileHandle_t *file, CUfileDescr_t *descriptor);
void cuFileHandleDeregister(CUfileHandle_t file);
CUfileError_t cuFileBufRegister(const void *buffer, size_t len, int flags);
CUfileError_t cuFileBufDeregister(const void *buffer);
ssize_t cuFileRead(CUfileHandle_t file, void *buffer, size_t len, off_t in_file, off_t in_buffer);
ssize_t cuFileWrite(CUfileHandle_t file, const void *buffer, size_t len, off_t in_file, off_t in_buffer);

enum {
    CU_FILE_STREAM_FIXED_BUF_OFFSET = 1 << 0,
    CU_FILE_STREAM_FIXED_FILE_OFFSET = 1 << 1,
    CU_FILE_STREAM_FIXED_FILE_SIZE = 1 << 2,
    CU_FILE_STREAM_PAGE_ALIGNED_INPUTS = 1 << 3
};

CUfileError_t cuFileStreamRegister(CUstream stream, unsigned flags);
CUfileError_t cuFileStreamDeregister(CUstream stream);
CUfileError_t cuFileReadAsync(CUfileHandle_t file, void *buffer, size_t *len, off_t *in_file, off_t *in_buffer,
                              ssize_t *result, CUstream stream);
CUfileError_t cuFileWriteAsync(CUfileHandle_t file, void *buffer, size_t *len, off_t *in_file, off_t *in_buffer,
                               ssize_t *result, CUstream stream);

typedef enum { CUFILE_BATCH = 1 } CUfileBatchMode_t;
typedef enum { CUFILE_READ, CUFILE_WRITE } CUfileOpcode_t;
typedef enum {
    CUFILE_WAITING = 1 << 0,
    CUFILE_PENDING = 1 << 1,
    CUFILE_INVALID = 1 << 2,
    CUFILE_CANCELED = 1 << 3,
    CUFILE_COMPLETE = 1 << 4,
    CUFILE_TIMEOUT = 1 << 5,
    CUFILE_FAILED = 1 << 6
} CUfileStatus_t;

typedef struct CUfileIOParams {
    CUfileBatchMode_t mode;
    union {
        struct {
            void *devPtr_base;
            off_t file_offset, devPtr_offset;
            size_t size;
        } batch;
    } u;
    CUfileHandle_t fh;
    CUfileOpcode_t opcode;
    void *cookie;
} CUfileIOParams_t;

typedef struct CUfileIOEvents {
    void *cookie;
    CUfileStatus_t status;
    size_t ret; /* It holds a negative number after a failure. */
} CUfileIOEvents_t;
typedef void *CUfileBatchHandle_t;

CUfileError_t cuFileBatchIOSetUp(CUfileBatchHandle_t *batch, unsigned room);
CUfileError_t cuFileBatchIOSubmit(CUfileBatchHandle_t batch, unsigned count, CUfileIOParams_t *entries, unsigned flags);
CUfileError_t cuFileBatchIOGetStatus(CUfileBatchHandle_t batch, unsigned least, unsigned *count,
                                     CUfileIOEvents_t *events, struct timespec *timeout);
CUfileError_t cuFileBatchIOCancel(CUfileBatchHandle_t batch);
void cuFileBatchIODestroy(CUfileBatchHandle_t batch);

#ifdef __cplusplus
}
#endif
