/* CUDA's runtime interface with its overloads for C++, as far as understudy's stand-in implements it. */
#pragma once
#include <stdlib.h>
#include <string.h>

#include "cuda_runtime_api.h"

#ifdef __cplusplus
template <class T> cudaError_t cudaMalloc(T **buffer, size_t len)
{
    return cudaMalloc((void **)buffer, len);
}
template <class T> cudaError_t cudaMallocPitch(T **buffer, size_t *pitch, size_t width, size_t height)
{
    return cudaMallocPitch((void **)buffer, pitch, width, height);
}
template <class T> cudaError_t cudaMallocManaged(T **buffer, size_t len, unsigned flags = cudaMemAttachGlobal)
{
    return cudaMallocManaged((void **)buffer, len, flags);
}
template <class T> cudaError_t cudaHostAlloc(T **buffer, size_t len, unsigned flags)
{
    return cudaHostAlloc((void **)buffer, len, flags);
}
template <class T> cudaError_t cudaMallocHost(T **buffer, size_t len, unsigned flags = 0)
{
    return flags ? cudaHostAlloc((void **)buffer, len, flags) : cudaMallocHost((void **)buffer, len);
}
template <class T> cudaError_t cudaHostGetDevicePointer(T **on_device, void *on_host, unsigned flags)
{
    return cudaHostGetDevicePointer((void **)on_device, on_host, flags);
}
template <class T> cudaError_t cudaMallocAsync(T **buffer, size_t len, cudaStream_t stream)
{
    return cudaMallocAsync((void **)buffer, len, stream);
}
template <class T> cudaError_t cudaMallocFromPoolAsync(T **buffer, size_t len, cudaMemPool_t pool, cudaStream_t stream)
{
    return cudaMallocFromPoolAsync((void **)buffer, len, pool, stream);
}
template <class T> cudaError_t cudaMallocAsync(T **buffer, size_t len, cudaMemPool_t pool, cudaStream_t stream)
{
    return cudaMallocFromPoolAsync((void **)buffer, len, pool, stream);
}
inline cudaError_t cudaEventCreate(cudaEvent_t *event, unsigned flags)
{
    return cudaEventCreateWithFlags(event, flags);
}
#endif
