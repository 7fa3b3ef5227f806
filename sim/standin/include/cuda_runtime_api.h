/* CUDA's runtime interface, as far as understudy's stand-in implements it. */
#pragma once
#include "driver_types.h"

#define CUDART_VERSION 13000

#ifdef __cplusplus
#define UNDERSTUDY_DEFAULT(value) = value
#else
#define UNDERSTUDY_DEFAULT(value)
#endif
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define UNDERSTUDY_RUNTIME(name, ...) cudaError_t name(__VA_ARGS__) __asm__(#name "_ptsz")
#else
#define UNDERSTUDY_RUNTIME(name, ...) cudaError_t name(__VA_ARGS__)
#endif

#ifdef __cplusplus
extern "C" {
#endif

const char *cudaGetErrorName(cudaError_t);
const char *cudaGetErrorString(cudaError_t);
UNDERSTUDY_RUNTIME(cudaGetLastError, void);
UNDERSTUDY_RUNTIME(cudaPeekAtLastError, void);
UNDERSTUDY_RUNTIME(cudaDriverGetVersion, int *);
UNDERSTUDY_RUNTIME(cudaRuntimeGetVersion, int *);
UNDERSTUDY_RUNTIME(cudaGetDeviceCount, int *);
UNDERSTUDY_RUNTIME(cudaGetDevice, int *);
UNDERSTUDY_RUNTIME(cudaSetDevice, int);
UNDERSTUDY_RUNTIME(cudaInitDevice, int, unsigned, unsigned);
UNDERSTUDY_RUNTIME(cudaSetDeviceFlags, unsigned);
UNDERSTUDY_RUNTIME(cudaGetDeviceFlags, unsigned *);
UNDERSTUDY_RUNTIME(cudaDeviceGetAttribute, int *, enum cudaDeviceAttr, int);
UNDERSTUDY_RUNTIME(cudaGetDeviceProperties, struct cudaDeviceProp *, int);
UNDERSTUDY_RUNTIME(cudaDeviceGetPCIBusId, char *, int, int);
UNDERSTUDY_RUNTIME(cudaDeviceGetByPCIBusId, int *, const char *);
UNDERSTUDY_RUNTIME(cudaDeviceCanAccessPeer, int *, int, int);
UNDERSTUDY_RUNTIME(cudaDeviceEnablePeerAccess, int, unsigned);
UNDERSTUDY_RUNTIME(cudaDeviceDisablePeerAccess, int);
UNDERSTUDY_RUNTIME(cudaDeviceGetStreamPriorityRange, int *, int *);
UNDERSTUDY_RUNTIME(cudaDeviceSynchronize, void);
UNDERSTUDY_RUNTIME(cudaDeviceReset, void);
UNDERSTUDY_RUNTIME(cudaMemGetInfo, size_t *, size_t *);
UNDERSTUDY_RUNTIME(cudaMalloc, void **, size_t);
UNDERSTUDY_RUNTIME(cudaMallocPitch, void **, size_t *, size_t, size_t);
UNDERSTUDY_RUNTIME(cudaMallocManaged, void **, size_t, unsigned UNDERSTUDY_DEFAULT(cudaMemAttachGlobal));
UNDERSTUDY_RUNTIME(cudaMallocHost, void **, size_t);
UNDERSTUDY_RUNTIME(cudaHostAlloc, void **, size_t, unsigned);
UNDERSTUDY_RUNTIME(cudaFree, void *);
UNDERSTUDY_RUNTIME(cudaFreeHost, void *);
UNDERSTUDY_RUNTIME(cudaHostRegister, void *, size_t, unsigned);
UNDERSTUDY_RUNTIME(cudaHostUnregister, void *);
UNDERSTUDY_RUNTIME(cudaHostGetDevicePointer, void **, void *, unsigned);
UNDERSTUDY_RUNTIME(cudaHostGetFlags, unsigned *, void *);
UNDERSTUDY_RUNTIME(cudaPointerGetAttributes, struct cudaPointerAttributes *, const void *);
UNDERSTUDY_RUNTIME(cudaMemcpy, void *, const void *, size_t, enum cudaMemcpyKind);
UNDERSTUDY_RUNTIME(cudaMemcpyAsync, void *, const void *, size_t, enum cudaMemcpyKind,
    cudaStream_t UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaMemcpyPeer, void *, int, const void *, int, size_t);
UNDERSTUDY_RUNTIME(cudaMemcpyPeerAsync, void *, int, const void *, int, size_t, cudaStream_t UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaMemcpy2D, void *, size_t, const void *, size_t, size_t, size_t, enum cudaMemcpyKind);
UNDERSTUDY_RUNTIME(cudaMemcpy2DAsync, void *, size_t, const void *, size_t, size_t, size_t, enum cudaMemcpyKind,
    cudaStream_t UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaMemcpyBatchAsync, void *const *, const void *const *, const size_t *, size_t,
    struct cudaMemcpyAttributes *, size_t *, size_t, cudaStream_t);
UNDERSTUDY_RUNTIME(cudaMemset, void *, int, size_t);
UNDERSTUDY_RUNTIME(cudaMemsetAsync, void *, int, size_t, cudaStream_t UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaMemset2D, void *, size_t, int, size_t, size_t);
UNDERSTUDY_RUNTIME(cudaMemset2DAsync, void *, size_t, int, size_t, size_t, cudaStream_t UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaMallocAsync, void **, size_t, cudaStream_t);
UNDERSTUDY_RUNTIME(cudaMallocFromPoolAsync, void **, size_t, cudaMemPool_t, cudaStream_t);
UNDERSTUDY_RUNTIME(cudaFreeAsync, void *, cudaStream_t);
UNDERSTUDY_RUNTIME(cudaMemPoolCreate, cudaMemPool_t *, const struct cudaMemPoolProps *);
UNDERSTUDY_RUNTIME(cudaMemPoolDestroy, cudaMemPool_t);
UNDERSTUDY_RUNTIME(cudaMemPoolTrimTo, cudaMemPool_t, size_t);
UNDERSTUDY_RUNTIME(cudaMemPoolGetAttribute, cudaMemPool_t, enum cudaMemPoolAttr, void *);
UNDERSTUDY_RUNTIME(cudaMemPoolSetAttribute, cudaMemPool_t, enum cudaMemPoolAttr, void *);
UNDERSTUDY_RUNTIME(cudaMemPoolGetAccess, enum cudaMemAccessFlags *, cudaMemPool_t, struct cudaMemLocation *);
UNDERSTUDY_RUNTIME(cudaMemPoolSetAccess, cudaMemPool_t, const struct cudaMemAccessDesc *, size_t);
UNDERSTUDY_RUNTIME(cudaDeviceGetDefaultMemPool, cudaMemPool_t *, int);
UNDERSTUDY_RUNTIME(cudaDeviceGetMemPool, cudaMemPool_t *, int);
UNDERSTUDY_RUNTIME(cudaDeviceSetMemPool, int, cudaMemPool_t);
UNDERSTUDY_RUNTIME(cudaMemGetDefaultMemPool, cudaMemPool_t *, struct cudaMemLocation *, enum cudaMemAllocationType);
UNDERSTUDY_RUNTIME(cudaMemGetMemPool, cudaMemPool_t *, struct cudaMemLocation *, enum cudaMemAllocationType);
UNDERSTUDY_RUNTIME(cudaMemSetMemPool, struct cudaMemLocation *, enum cudaMemAllocationType, cudaMemPool_t);
UNDERSTUDY_RUNTIME(cudaMemAdvise, const void *, size_t, enum cudaMemoryAdvise, struct cudaMemLocation);
UNDERSTUDY_RUNTIME(cudaMemPrefetchAsync, const void *, size_t, struct cudaMemLocation, unsigned,
    cudaStream_t UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaStreamCreateWithPriority, cudaStream_t *, unsigned, int);
UNDERSTUDY_RUNTIME(cudaStreamDestroy, cudaStream_t);
UNDERSTUDY_RUNTIME(cudaStreamSynchronize, cudaStream_t);
UNDERSTUDY_RUNTIME(cudaStreamQuery, cudaStream_t);
UNDERSTUDY_RUNTIME(cudaStreamWaitEvent, cudaStream_t, cudaEvent_t, unsigned UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaStreamGetDevice, cudaStream_t, int *);
UNDERSTUDY_RUNTIME(cudaStreamGetFlags, cudaStream_t, unsigned *);
UNDERSTUDY_RUNTIME(cudaStreamGetPriority, cudaStream_t, int *);
UNDERSTUDY_RUNTIME(cudaStreamGetId, cudaStream_t, unsigned long long *);
UNDERSTUDY_RUNTIME(cudaStreamIsCapturing, cudaStream_t, enum cudaStreamCaptureStatus *);
UNDERSTUDY_RUNTIME(cudaStreamGetCaptureInfo, cudaStream_t, enum cudaStreamCaptureStatus *,
    unsigned long long * UNDERSTUDY_DEFAULT(0), cudaGraph_t * UNDERSTUDY_DEFAULT(0),
    const cudaGraphNode_t ** UNDERSTUDY_DEFAULT(0), const cudaGraphEdgeData ** UNDERSTUDY_DEFAULT(0),
    size_t * UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaThreadExchangeStreamCaptureMode, enum cudaStreamCaptureMode *);
UNDERSTUDY_RUNTIME(cudaStreamAddCallback, cudaStream_t, cudaStreamCallback_t, void *, unsigned);
UNDERSTUDY_RUNTIME(cudaLaunchHostFunc, cudaStream_t, cudaHostFn_t, void *);
UNDERSTUDY_RUNTIME(cudaEventDestroy, cudaEvent_t);
UNDERSTUDY_RUNTIME(cudaEventRecord, cudaEvent_t, cudaStream_t UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaEventRecordWithFlags, cudaEvent_t, cudaStream_t UNDERSTUDY_DEFAULT(0),
    unsigned UNDERSTUDY_DEFAULT(0));
UNDERSTUDY_RUNTIME(cudaEventSynchronize, cudaEvent_t);
UNDERSTUDY_RUNTIME(cudaEventQuery, cudaEvent_t);
UNDERSTUDY_RUNTIME(cudaEventElapsedTime, float *, cudaEvent_t, cudaEvent_t);
UNDERSTUDY_RUNTIME(cudaStreamCreate, cudaStream_t *);
UNDERSTUDY_RUNTIME(cudaStreamCreateWithFlags, cudaStream_t *, unsigned);
UNDERSTUDY_RUNTIME(cudaEventCreate, cudaEvent_t *);
UNDERSTUDY_RUNTIME(cudaEventCreateWithFlags, cudaEvent_t *, unsigned);

#ifdef __cplusplus
}
#endif
