/* The common part of CUDA's runtime interface, as understudy's stand-in implements it. */
#pragma once
#include <stddef.h>

#ifdef __cplusplus
#define UNDERSTUDY_OPTIONAL = 0
extern "C" {
#else
#define UNDERSTUDY_OPTIONAL
#endif

typedef enum cudaError {
    cudaSuccess = 0,
    cudaErrorInvalidValue = 1,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInitializationError = 3,
    cudaErrorInvalidMemcpyDirection = 21,
    cudaErrorInsufficientDriver = 35,
    cudaErrorNoDevice = 100,
    cudaErrorInvalidDevice = 101,
    cudaErrorInvalidResourceHandle = 400,
    cudaErrorNotReady = 600,
    cudaErrorNotPermitted = 800,
    cudaErrorNotSupported = 801,
    cudaErrorUnknown = 999
} cudaError_t;

enum cudaMemcpyKind {
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
};
enum { cudaStreamDefault, cudaStreamNonBlocking };
enum { cudaHostAllocDefault, cudaHostRegisterDefault = 0, cudaMemAttachGlobal, cudaEventDisableTiming };

typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;

const char *cudaGetErrorName(cudaError_t code);
const char *cudaGetErrorString(cudaError_t code);
cudaError_t cudaGetLastError(void);
cudaError_t cudaPeekAtLastError(void);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaDeviceReset(void);

cudaError_t cudaMemGetInfo(size_t *available, size_t *total);
cudaError_t cudaMalloc(void **buffer, size_t len);
cudaError_t cudaMallocManaged(void **buffer, size_t len, unsigned flags UNDERSTUDY_OPTIONAL);
cudaError_t cudaFree(void *buffer);
cudaError_t cudaMallocHost(void **buffer, size_t len);
cudaError_t cudaHostAlloc(void **buffer, size_t len, unsigned flags);
cudaError_t cudaFreeHost(void *buffer);
cudaError_t cudaHostRegister(void *buffer, size_t len, unsigned flags);
cudaError_t cudaHostUnregister(void *buffer);
cudaError_t cudaMemset(void *buffer, int value, size_t len);
cudaError_t cudaMemsetAsync(void *buffer, int value, size_t len, cudaStream_t stream UNDERSTUDY_OPTIONAL);
cudaError_t cudaMemcpy(void *to, const void *from, size_t len, enum cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t len, enum cudaMemcpyKind kind,
                            cudaStream_t stream UNDERSTUDY_OPTIONAL);

cudaError_t cudaStreamCreate(cudaStream_t *stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags UNDERSTUDY_OPTIONAL);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *data);
cudaError_t cudaEventCreate(cudaEvent_t *event);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream UNDERSTUDY_OPTIONAL);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end);
cudaError_t cudaEventDestroy(cudaEvent_t event);

#ifdef __cplusplus
}
template <class T> cudaError_t cudaMalloc(T **buffer, size_t len) { return cudaMalloc((void **)buffer, len); }
template <class T> cudaError_t cudaMallocHost(T **buffer, size_t len) { return cudaMallocHost((void **)buffer, len); }
#endif
