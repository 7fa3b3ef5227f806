/* cuFile's interface, as understudy's stand-in implements it. */
#pragma once
#include <arpa/inet.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>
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

#define CUFILEOP_BASE_ERR 5000
#define IS_CUFILE_ERR(code) (CUFILEOP_BASE_ERR < labs(code))
#define CUFILE_ERRSTR(code) cufileop_status_error((CUfileOpError)labs(code))
#define IS_CUDA_ERR(result) (CU_FILE_CUDA_DRIVER_ERROR == (result).err)
#define CU_FILE_CUDA_ERR(result) ((result).cu_err)

#define CUFILE_GPU_UUID_LEN 16
#define CU_FILE_P2P_FLAG_PCI_P2PDMA ((CUfileP2PFlags_t)1)
#define CU_FILE_P2P_FLAG_NVFS ((CUfileP2PFlags_t)2)
#define CU_FILE_P2P_FLAG_DMABUF ((CUfileP2PFlags_t)4)
#define CU_FILE_P2P_FLAG_C2C ((CUfileP2PFlags_t)8)
#define CU_FILE_RDMA_SUCCESS 0
#define CU_FILE_RDMA_REGISTER 1
#define CU_FILE_RDMA_RELAXED_ORDERING 2
#define CU_FILE_RDMA_ERR_BASE 6000
#define CU_FILE_RDMA_RESET_TOKEN 6001
#define CU_FILE_RDMA_RESET_TOKEN_FAILED 6002
#define CU_FILE_STREAM_FIXED_BUF_OFFSET 1
#define CU_FILE_STREAM_FIXED_FILE_OFFSET 2
#define CU_FILE_STREAM_FIXED_FILE_SIZE 4
#define CU_FILE_STREAM_PAGE_ALIGNED_INPUTS 8

typedef struct CUfileDrvProps {
    struct { unsigned major_version; unsigned minor_version; size_t poll_thresh_size; size_t max_direct_io_size;
    unsigned dstatusflags; unsigned dcontrolflags; } nvfs; unsigned fflags; unsigned max_device_cache_size;
    unsigned per_buffer_cache_size; unsigned max_device_pinned_mem_size; unsigned max_batch_io_size;
    unsigned max_batch_io_timeout_msecs;
} CUfileDrvProps_t;
typedef enum CUfileDriverStatusFlags {
    CU_FILE_LUSTRE_SUPPORTED = 0, CU_FILE_WEKAFS_SUPPORTED, CU_FILE_NFS_SUPPORTED, CU_FILE_GPFS_SUPPORTED,
    CU_FILE_NVME_SUPPORTED, CU_FILE_NVMEOF_SUPPORTED, CU_FILE_SCSI_SUPPORTED, CU_FILE_SCALEFLUX_CSD_SUPPORTED,
    CU_FILE_NVMESH_SUPPORTED, CU_FILE_BEEGFS_SUPPORTED, CU_FILE_NVME_P2P_SUPPORTED = 11, CU_FILE_SCATEFS_SUPPORTED,
    CU_FILE_VIRTIOFS_SUPPORTED, CU_FILE_PANFS_SUPPORTED, CU_FILE_MAX_TARGET_TYPES
} CUfileDriverStatusFlags_t;
typedef enum CUfileP2PFlags {
    CUFILE_P2PDMA = 0, CUFILE_NVFS, CUFILE_DMABUF, CUFILE_C2C, CUFILE_NVIDIA_PEERMEM
} CUfileP2PFlags_t;
typedef enum CUFileSizeTConfigParameter_t {
    CUFILE_PARAM_PROFILE_STATS = 0, CUFILE_PARAM_EXECUTION_MAX_IO_QUEUE_DEPTH, CUFILE_PARAM_EXECUTION_MAX_IO_THREADS,
    CUFILE_PARAM_EXECUTION_MIN_IO_THRESHOLD_SIZE_KB, CUFILE_PARAM_EXECUTION_MAX_REQUEST_PARALLELISM,
    CUFILE_PARAM_PROPERTIES_MAX_DIRECT_IO_SIZE_KB, CUFILE_PARAM_PROPERTIES_MAX_DEVICE_CACHE_SIZE_KB,
    CUFILE_PARAM_PROPERTIES_PER_BUFFER_CACHE_SIZE_KB, CUFILE_PARAM_PROPERTIES_MAX_DEVICE_PINNED_MEM_SIZE_KB,
    CUFILE_PARAM_PROPERTIES_IO_BATCHSIZE, CUFILE_PARAM_POLLTHRESHOLD_SIZE_KB = 10,
    CUFILE_PARAM_PROPERTIES_BATCH_IO_TIMEOUT_MS
} CUFileSizeTConfigParameter_t;
typedef enum CUFileBoolConfigParameter_t {
    CUFILE_PARAM_PROPERTIES_USE_POLL_MODE = 0, CUFILE_PARAM_PROPERTIES_ALLOW_COMPAT_MODE,
    CUFILE_PARAM_FORCE_COMPAT_MODE, CUFILE_PARAM_FS_MISC_API_CHECK_AGGRESSIVE, CUFILE_PARAM_EXECUTION_PARALLEL_IO,
    CUFILE_PARAM_PROFILE_NVTX, CUFILE_PARAM_PROPERTIES_ALLOW_SYSTEM_MEMORY, CUFILE_PARAM_USE_PCIP2PDMA,
    CUFILE_PARAM_PREFER_IO_URING, CUFILE_PARAM_FORCE_ODIRECT_MODE, CUFILE_PARAM_SKIP_TOPOLOGY_DETECTION = 10,
    CUFILE_PARAM_STREAM_MEMOPS_BYPASS, CUFILE_PARAM_PROPERTIES_POSIX_IO_MODE, CUFILE_PARAM_GDS_FALLBACK_IO
} CUFileBoolConfigParameter_t;
typedef enum CUFileStringConfigParameter_t {
    CUFILE_PARAM_LOGGING_LEVEL = 0, CUFILE_PARAM_ENV_LOGFILE_PATH, CUFILE_PARAM_LOG_DIR, CUFILE_PARAM_RDMA_TRANSPORT
} CUFileStringConfigParameter_t;
typedef struct CUfileOpCounter { uint64_t ok; uint64_t err; } CUfileOpCounter_t;
typedef struct CUfileStatsLevel1 {
    CUfileOpCounter_t read_ops; CUfileOpCounter_t write_ops; CUfileOpCounter_t hdl_register_ops;
    CUfileOpCounter_t hdl_deregister_ops; CUfileOpCounter_t buf_register_ops; CUfileOpCounter_t buf_deregister_ops;
    uint64_t read_bytes; uint64_t write_bytes; uint64_t read_bw_bytes_per_sec; uint64_t write_bw_bytes_per_sec;
    uint64_t read_lat_avg_us; uint64_t write_lat_avg_us; uint64_t read_ops_per_sec; uint64_t write_ops_per_sec;
    uint64_t read_lat_sum_us; uint64_t write_lat_sum_us; CUfileOpCounter_t batch_submit_ops;
    CUfileOpCounter_t batch_complete_ops; CUfileOpCounter_t batch_setup_ops; CUfileOpCounter_t batch_cancel_ops;
    CUfileOpCounter_t batch_destroy_ops; CUfileOpCounter_t batch_enqueued_ops;
    CUfileOpCounter_t batch_posix_enqueued_ops; CUfileOpCounter_t batch_processed_ops;
    CUfileOpCounter_t batch_posix_processed_ops; CUfileOpCounter_t batch_nvfs_submit_ops;
    CUfileOpCounter_t batch_p2p_submit_ops; CUfileOpCounter_t batch_aio_submit_ops;
    CUfileOpCounter_t batch_iouring_submit_ops; CUfileOpCounter_t batch_mixed_io_submit_ops;
    CUfileOpCounter_t batch_total_submit_ops; uint64_t batch_read_bytes; uint64_t batch_write_bytes;
    uint64_t batch_read_bw_bytes; uint64_t batch_write_bw_bytes; uint64_t batch_submit_lat_avg_us;
    uint64_t batch_completion_lat_avg_us; uint64_t batch_submit_ops_per_sec; uint64_t batch_complete_ops_per_sec;
    uint64_t batch_submit_lat_sum_us; uint64_t batch_completion_lat_sum_us; uint64_t last_batch_read_bytes;
    uint64_t last_batch_write_bytes; CUfileOpCounter_t readv_ops; CUfileOpCounter_t writev_ops; uint64_t readv_bytes;
    uint64_t writev_bytes; uint64_t readv_bw_bytes_per_sec; uint64_t writev_bw_bytes_per_sec; uint64_t readv_lat_avg_us;
    uint64_t writev_lat_avg_us; uint64_t readv_ops_per_sec; uint64_t writev_ops_per_sec; uint64_t readv_lat_sum_us;
    uint64_t writev_lat_sum_us;
} CUfileStatsLevel1_t;
typedef struct CUfileStatsLevel2 {
    CUfileStatsLevel1_t basic; uint64_t read_size_kb_hist[32]; uint64_t write_size_kb_hist[32];
} CUfileStatsLevel2_t;
typedef struct CUfilePerGpuStats {
    char uuid[16]; uint64_t read_bytes; uint64_t read_bw_bytes_per_sec; uint64_t read_utilization;
    uint64_t read_duration_us; uint64_t n_total_reads; uint64_t n_p2p_reads; uint64_t n_nvfs_reads;
    uint64_t n_posix_reads; uint64_t n_unaligned_reads; uint64_t n_dr_reads; uint64_t n_sparse_regions;
    uint64_t n_inline_regions; uint64_t n_reads_err; uint64_t writes_bytes; uint64_t write_bw_bytes_per_sec;
    uint64_t write_utilization; uint64_t write_duration_us; uint64_t n_total_writes; uint64_t n_p2p_writes;
    uint64_t n_nvfs_writes; uint64_t n_posix_writes; uint64_t n_unaligned_writes; uint64_t n_dr_writes;
    uint64_t n_writes_err; uint64_t n_mmap; uint64_t n_mmap_ok; uint64_t n_mmap_err; uint64_t n_mmap_free;
    uint64_t reg_bytes;
} CUfilePerGpuStats_t;
typedef struct CUfileStatsLevel3 {
    CUfileStatsLevel2_t detailed; uint32_t num_gpus; CUfilePerGpuStats_t per_gpu_stats[16];
} CUfileStatsLevel3_t;
typedef void *CUfileHandle_t;
enum CUfileFileHandleType {
    CU_FILE_HANDLE_TYPE_OPAQUE_FD = 1, CU_FILE_HANDLE_TYPE_OPAQUE_WIN32, CU_FILE_HANDLE_TYPE_USERSPACE_FS
};
typedef struct sockaddr sockaddr_t;
typedef struct cufileRDMAInfo { int version; int desc_len; const char *desc_str; } cufileRDMAInfo_t;
typedef struct CUfileFSOps {
    const char *(*fs_type)(const void *); int (*getRDMADeviceList)(const void *, sockaddr_t **);
    int (*getRDMADevicePriority)(const void *, char *, size_t, loff_t, const sockaddr_t *);
    ssize_t (*read)(const void *, char *, size_t, loff_t, const cufileRDMAInfo_t *);
    ssize_t (*write)(const void *, const char *, size_t, loff_t, const cufileRDMAInfo_t *);
} CUfileFSOps_t;
typedef struct CUfileDescr_t {
    enum CUfileFileHandleType type; union { int fd; void *handle; } handle; const CUfileFSOps_t *fs_ops;
} CUfileDescr_t;
typedef struct CUfileIOVec { void *base; size_t len; } CUfileIOVec_t;
typedef void *CUfileBatchHandle_t;
typedef enum cufileBatchMode { CUFILE_BATCH = 1 } CUfileBatchMode_t;
typedef enum CUfileOpcode { CUFILE_READ = 0, CUFILE_WRITE } CUfileOpcode_t;
typedef struct CUfileIOParams {
    CUfileBatchMode_t mode; union { struct { void *devPtr_base; off_t file_offset; off_t devPtr_offset; size_t size;
    } batch; } u; CUfileHandle_t fh; CUfileOpcode_t opcode; void *cookie;
} CUfileIOParams_t;
typedef enum CUFILEStatus_enum {
    CUFILE_WAITING = 1, CUFILE_PENDING, CUFILE_INVALID = 4, CUFILE_CANCELED = 8, CUFILE_COMPLETE = 16,
    CUFILE_TIMEOUT = 32, CUFILE_FAILED = 64
} CUfileStatus_t;
typedef struct CUfileIOEvents { void *cookie; CUfileStatus_t status; size_t ret; } CUfileIOEvents_t;
typedef enum CUfileDriverControlFlags {
    CU_FILE_USE_POLL_MODE = 0, CU_FILE_ALLOW_COMPAT_MODE, CU_FILE_VANILLA_POSIX_IO_MODE, CU_FILE_POSIX_IO_MODE = 2,
    CU_FILE_FALLBACK_IO_MODE = 4
} CUfileDriverControlFlags_t;
typedef enum CUfileFeatureFlags {
    CU_FILE_DYN_ROUTING_SUPPORTED = 0, CU_FILE_BATCH_IO_SUPPORTED, CU_FILE_STREAMS_SUPPORTED,
    CU_FILE_PARALLEL_IO_SUPPORTED, CU_FILE_P2P_SUPPORTED
} CUfileFeatureFlags_t;
typedef enum CUFileArrayConfigParameter_t {
    CUFILE_PARAM_POSIX_POOL_SLAB_SIZE_KB = 0, CUFILE_PARAM_POSIX_POOL_SLAB_COUNT,
    CUFILE_PARAM_GPU_BOUNCE_BUFFER_SLAB_SIZE_KB, CUFILE_PARAM_GPU_BOUNCE_BUFFER_SLAB_COUNT
} CUFileArrayConfigParameter_t;

CUfileError_t cuFileDriverOpen(void);
CUfileError_t cuFileDriverClose(void);
long cuFileUseCount(void);
CUfileError_t cuFileGetVersion(int *);
CUfileError_t cuFileDriverGetProperties(CUfileDrvProps_t *);
CUfileError_t cuFileDriverSetPollMode(bool, size_t);
CUfileError_t cuFileDriverSetMaxDirectIOSize(size_t);
CUfileError_t cuFileDriverSetMaxCacheSize(size_t);
CUfileError_t cuFileDriverSetMaxPinnedMemSize(size_t);
CUfileError_t cuFileDriverGetP2PFlags(CUfileDriverStatusFlags_t, CUfileP2PFlags_t *);
CUfileError_t cuFileDriverSetP2PFlags(CUfileDriverStatusFlags_t, CUfileP2PFlags_t);
CUfileError_t cuFileGetBARSizeInKB(int, size_t *);
CUfileError_t cuFileExportPCIeTopology(const char *);
CUfileError_t cuFileGetParameterSizeT(CUFileSizeTConfigParameter_t, size_t *);
CUfileError_t cuFileGetParameterBool(CUFileBoolConfigParameter_t, bool *);
CUfileError_t cuFileGetParameterString(CUFileStringConfigParameter_t, char *, int);
CUfileError_t cuFileGetParameterMinMaxValue(CUFileSizeTConfigParameter_t, size_t *, size_t *);
CUfileError_t cuFileGetParameterPosixPoolSlabArray(size_t *, size_t *, int);
CUfileError_t cuFileGetParameterGpuBounceBufferSlabArray(size_t *, size_t *, int);
CUfileError_t cuFileSetParameterSizeT(CUFileSizeTConfigParameter_t, size_t);
CUfileError_t cuFileSetParameterBool(CUFileBoolConfigParameter_t, bool);
CUfileError_t cuFileSetParameterString(CUFileStringConfigParameter_t, const char *);
CUfileError_t cuFileSetParameterPosixPoolSlabArray(const size_t *, const size_t *, int);
CUfileError_t cuFileSetParameterGpuBounceBufferSlabArray(const size_t *, const size_t *, int);
CUfileError_t cuFileSetStatsLevel(int);
CUfileError_t cuFileGetStatsLevel(int *);
CUfileError_t cuFileStatsStart(void);
CUfileError_t cuFileStatsStop(void);
CUfileError_t cuFileStatsReset(void);
CUfileError_t cuFileGetStatsL1(CUfileStatsLevel1_t *);
CUfileError_t cuFileGetStatsL2(CUfileStatsLevel2_t *);
CUfileError_t cuFileGetStatsL3(CUfileStatsLevel3_t *);
CUfileError_t cuFileHandleRegister(CUfileHandle_t *, CUfileDescr_t *);
void cuFileHandleDeregister(CUfileHandle_t);
CUfileError_t cuFileBufRegister(const void *, size_t, int);
CUfileError_t cuFileBufDeregister(const void *);
ssize_t cuFileRead(CUfileHandle_t, void *, size_t, off_t, off_t);
ssize_t cuFileWrite(CUfileHandle_t, const void *, size_t, off_t, off_t);
ssize_t cuFileReadv(CUfileHandle_t, const CUfileIOVec_t *, size_t, off_t, unsigned);
ssize_t cuFileWritev(CUfileHandle_t, const CUfileIOVec_t *, size_t, off_t, unsigned);
CUfileError_t cuFileReadAsync(CUfileHandle_t, void *, size_t *, off_t *, off_t *, ssize_t *, CUstream);
CUfileError_t cuFileWriteAsync(CUfileHandle_t, void *, size_t *, off_t *, off_t *, ssize_t *, CUstream);
CUfileError_t cuFileStreamRegister(CUstream, unsigned);
CUfileError_t cuFileStreamDeregister(CUstream);
CUfileError_t cuFileBatchIOSetUp(CUfileBatchHandle_t *, unsigned);
CUfileError_t cuFileBatchIOSubmit(CUfileBatchHandle_t, unsigned, CUfileIOParams_t *, unsigned);
CUfileError_t cuFileBatchIOGetStatus(CUfileBatchHandle_t, unsigned, unsigned *, CUfileIOEvents_t *, struct timespec *);
CUfileError_t cuFileBatchIOCancel(CUfileBatchHandle_t);
void cuFileBatchIODestroy(CUfileBatchHandle_t);
CUfileError_t cuFileDriverClose_v2(void);

#ifdef __cplusplus
}
#endif
