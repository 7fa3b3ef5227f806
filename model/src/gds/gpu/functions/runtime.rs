//! The functions of CUDA's runtime.

use super::super::super::codes::cuda::{DEVICE_UNAVAILABLE, OUT_OF_MEMORY, UNKNOWN};
use super::super::copies::Timing::{OnStream, Synchronous};
use super::super::devices::{DRIVER_VERSION, bus_id};
use super::super::memory::Residence;
use super::super::session::Session;
use super::{Function, Gives, anytime, function, kernel, started};

pub static ALL: &[Function] = &[
    anytime("cudaGetErrorName", "i", |call| call.error_text(false)).giving(Gives::Text),
    anytime("cudaGetErrorString", "i", |call| call.error_text(true)).giving(Gives::Text),
    anytime("cudaGetLastError", "", |call| call.last_error(true)).giving(Gives::Count),
    anytime("cudaPeekAtLastError", "", |call| call.last_error(false)).giving(Gives::Count),
    anytime("cudaDriverGetVersion", "_", |call| {
        call.store_int(call.arguments[0], DRIVER_VERSION)
    }),
    anytime("cudaRuntimeGetVersion", "_", |call| {
        call.store_int(call.arguments[0], call.request.version)
    }),
    // Devices.
    anytime("cudaGetDeviceCount", "_", |call| call.device_count()),
    started("cudaGetDevice", "_", |call| call.store_current_device()),
    started("cudaSetDevice", "i", |call| call.set_device()).failing_with(DEVICE_UNAVAILABLE),
    started("cudaInitDevice", "iii", |call| call.initialise_device())
        .failing_with(DEVICE_UNAVAILABLE),
    function("cudaSetDeviceFlags", "i", |call| call.set_context_flags()),
    started("cudaGetDeviceFlags", "_", |call| call.context_flags()),
    started("cudaDeviceGetAttribute", "_ii", |call| {
        call.device_attribute()
    }),
    started("cudaGetDeviceProperties", "_i", |call| {
        call.device_properties(call.request.version)
    }),
    // Only the headers of CUDA 12 give it this name.
    started("cudaGetDeviceProperties_v2", "_i", |call| {
        call.device_properties(12000)
    }),
    started("cudaDeviceGetPCIBusId", "_ii", |call| {
        call.device_text(bus_id)
    }),
    started("cudaDeviceGetByPCIBusId", "__", |call| {
        call.device_by_bus_id()
    }),
    started("cudaDeviceCanAccessPeer", "_ii", |call| {
        call.can_access_peer()
    }),
    function("cudaDeviceEnablePeerAccess", "ii", |call| {
        call.set_peer_access(true)
    }),
    function("cudaDeviceDisablePeerAccess", "i", |call| {
        call.set_peer_access(false)
    }),
    function("cudaDeviceGetStreamPriorityRange", "__", |call| {
        call.priority_range()
    }),
    function("cudaDeviceSynchronize", "", |call| {
        call.synchronize_device()
    }),
    started("cudaDeviceReset", "", |call| {
        let device = call.current_device();
        call.reset_primary(device)
    }),
    // Memory.
    function("cudaMemGetInfo", "__", |call| call.memory_info()),
    function("cudaMalloc", "_n", |call| call.allocate(Residence::Device)),
    function("cudaMallocPitch", "__nn", |call| call.allocate_rows()),
    function("cudaMallocManaged", "_ni", |call| {
        call.allocate(Residence::Managed)
    }),
    function("cudaMallocHost", "_n", |call| {
        call.allocate(Residence::Pinned)
    }),
    function("cudaHostAlloc", "_ni", |call| {
        call.allocate(Residence::Pinned)
    }),
    function("cudaFree", "p", |call| call.free(false)),
    function("cudaFreeHost", "p", |call| call.free(true)),
    function("cudaHostRegister", "pni", |call| call.lock_host_memory()).failing_with(OUT_OF_MEMORY),
    function("cudaHostUnregister", "p", |call| call.unlock_host_memory()),
    function("cudaHostGetDevicePointer", "_pi", |call| {
        call.device_pointer()
    }),
    function("cudaHostGetFlags", "_p", |call| call.host_flags()),
    function("cudaPointerGetAttributes", "_p", |call| {
        call.pointer_record()
    }),
    // Copies.
    function("cudaMemcpy", "ppni", |call| {
        let sides = call.sides(3)?;
        call.copy(sides, Synchronous)
    }),
    function("cudaMemcpyAsync", "ppnih", |call| {
        let sides = call.sides(3)?;
        call.copy(sides, OnStream(4))
    }),
    function("cudaMemcpyPeer", "pipin", |call| {
        call.copy_between_peers(Synchronous)
    }),
    function("cudaMemcpyPeerAsync", "pipinh", |call| {
        call.copy_between_peers(OnStream(5))
    }),
    function("cudaMemcpy2D", "pnpnnni", |call| {
        call.copy_rows(Synchronous)
    }),
    function("cudaMemcpy2DAsync", "pnpnnnih", |call| {
        call.copy_rows(OnStream(7))
    }),
    // CUDA 12 has one more argument before the stream.
    function("cudaMemcpyBatchAsync", "___n__n", |call| {
        call.copy_batch(if call.request.version < 13000 { 8 } else { 7 })
    }),
    function("cudaMemset", "pin", |call| call.fill(1, Synchronous)),
    function("cudaMemsetAsync", "pinh", |call| call.fill(1, OnStream(3))),
    function("cudaMemset2D", "pninn", |call| {
        call.fill_rows(1, Synchronous)
    }),
    function("cudaMemset2DAsync", "pninnh", |call| {
        call.fill_rows(1, OnStream(5))
    }),
    // Pools.
    function("cudaMallocAsync", "_nh", |call| call.allocate_on_stream()),
    function("cudaMallocFromPoolAsync", "_nhh", |call| {
        call.allocate_from_pool()
    }),
    function("cudaFreeAsync", "ph", |call| call.free_on_stream()),
    function("cudaMemPoolCreate", "__", |call| call.create_pool()).failing_with(OUT_OF_MEMORY),
    function("cudaMemPoolDestroy", "h", |call| call.destroy_pool()),
    function("cudaMemPoolTrimTo", "hn", |call| call.trim_pool()),
    function("cudaMemPoolGetAttribute", "hi_", |call| {
        call.pool_attribute()
    }),
    function("cudaMemPoolSetAttribute", "hi_", |call| {
        call.set_pool_attribute()
    }),
    function("cudaMemPoolGetAccess", "_h_", |call| call.pool_access()),
    function("cudaMemPoolSetAccess", "h_n", |call| call.set_pool_access()),
    started("cudaDeviceGetDefaultMemPool", "_i", |call| {
        let location = call.device_location(1)?;
        call.store_default_pool(location)
    }),
    started("cudaDeviceGetMemPool", "_i", |call| {
        let location = call.device_location(1)?;
        call.store_current_pool(location)
    }),
    started("cudaDeviceSetMemPool", "ih", |call| {
        let location = call.device_location(0)?;
        call.set_current_pool(location, call.arguments[1])
    }),
    started("cudaMemGetDefaultMemPool", "__i", |call| {
        let location = call.named_location(1)?;
        call.store_default_pool(location)
    }),
    started("cudaMemGetMemPool", "__i", |call| {
        let location = call.named_location(1)?;
        call.store_current_pool(location)
    }),
    started("cudaMemSetMemPool", "_ih", |call| {
        let location = call.named_location(0)?;
        call.set_current_pool(location, call.arguments[2])
    }),
    function("cudaMemAdvise", "pni", |call| call.take_advice()),
    function("cudaMemPrefetchAsync", "pn", |call| call.take_advice()),
    // Streams and events.
    function("cudaStreamCreateWithPriority", "_ii", |call| {
        call.create_stream(call.arguments[1], call.arguments[2])
    })
    .failing_with(OUT_OF_MEMORY),
    function("cudaStreamDestroy", "h", |call| call.destroy_stream()),
    function("cudaStreamSynchronize", "h", |call| {
        call.synchronize_stream()
    }),
    function("cudaStreamQuery", "h", |call| {
        call.synchronize_stream().or_else(Session::not_ready)
    }),
    function("cudaStreamWaitEvent", "hhi", |call| {
        call.order_after_event()
    })
    .failing_with(UNKNOWN),
    function("cudaStreamGetDevice", "h_", |call| call.stream_device()),
    function("cudaStreamGetFlags", "h_", |call| call.stream_flags()),
    function("cudaStreamGetPriority", "h_", |call| call.stream_priority()),
    function("cudaStreamGetId", "h_", |call| call.stream_id()),
    function("cudaStreamIsCapturing", "h_", |call| call.capture_status()),
    function("cudaStreamGetCaptureInfo", "h_", |call| {
        call.capture_status()
    }),
    anytime("cudaThreadExchangeStreamCaptureMode", "_", |_| Ok(())),
    function("cudaStreamAddCallback", "h__i", |call| {
        call.queue_host_function()
    })
    .failing_with(UNKNOWN),
    function("cudaLaunchHostFunc", "h__", |call| {
        call.queue_host_function()
    })
    .failing_with(UNKNOWN),
    function("cudaEventDestroy", "h", |call| call.destroy_event()),
    function("cudaEventRecord", "hh", |call| call.record_event()).failing_with(UNKNOWN),
    function("cudaEventRecordWithFlags", "hhi", |call| {
        call.record_event()
    })
    .failing_with(UNKNOWN),
    function("cudaEventSynchronize", "h", |call| call.synchronize_event()),
    function("cudaEventQuery", "h", |call| {
        call.synchronize_event().or_else(Session::not_ready)
    }),
    function("cudaEventElapsedTime", "_hh", |call| call.elapsed_time()),
    function("cudaStreamCreate", "_", |call| call.create_stream(0, 0)).failing_with(OUT_OF_MEMORY),
    function("cudaStreamCreateWithFlags", "_i", |call| {
        call.create_stream(call.arguments[1], 0)
    })
    .failing_with(OUT_OF_MEMORY),
    function("cudaEventCreate", "_", |call| call.create_event(0)).failing_with(OUT_OF_MEMORY),
    function("cudaEventCreateWithFlags", "_i", |call| {
        call.create_event(call.arguments[1])
    })
    .failing_with(OUT_OF_MEMORY),
    // A host function's own thread says when it starts and ends.
    anytime("understudyHostFunctionStarts", "_", |call| {
        call.start_host_function()
    }),
    anytime("understudyHostFunctionEnds", "_", |call| {
        call.end_host_function()
    }),
    anytime("understudyKeep", "p", |call| call.keep()),
    kernel("cudaLaunchKernel"),
    kernel("cudaLaunchKernelExC"),
    kernel("cudaLaunchCooperativeKernel"),
    kernel("cudaGraphLaunch"),
    kernel("__cudaLaunchKernel"),
];
