//! The functions of CUDA's driver.

use super::super::super::codes::cuda::{DEVICE_UNAVAILABLE, OUT_OF_MEMORY, UNKNOWN};
use super::super::copies::{
    Sides,
    Timing::{OnStream, Synchronous},
};
use super::super::devices::{DEVICE_NAME, DRIVER_VERSION, bus_id};
use super::super::memory::Residence;
use super::super::session::Session;
use super::{Function, Gives, anytime, function, kernel, started};

pub static ALL: &[Function] = &[
    anytime("cuInit", "i", |call| call.start()),
    anytime("cuGetErrorName", "i_", |call| call.error_text(false)).giving(Gives::Text),
    anytime("cuGetErrorString", "i_", |call| call.error_text(true)).giving(Gives::Text),
    anytime("cuDriverGetVersion", "_", |call| {
        call.store_int(call.arguments[0], DRIVER_VERSION)
    }),
    // Devices.
    started("cuDeviceGetCount", "_", |call| call.device_count()),
    started("cuDeviceGet", "_i", |call| call.get_device()),
    started("cuDeviceGetAttribute", "_ii", |call| {
        call.device_attribute()
    }),
    started("cuDeviceGetName", "_ii", |call| {
        call.device_text(|_| DEVICE_NAME.into())
    }),
    started("cuDeviceGetPCIBusId", "_ii", |call| {
        call.device_text(bus_id)
    }),
    started("cuDeviceGetByPCIBusId", "__", |call| {
        call.device_by_bus_id()
    }),
    started("cuDeviceGetUuid", "_i", |call| call.device_uuid()),
    started("cuDeviceTotalMem", "_i", |call| call.total_memory()),
    started("cuDeviceComputeCapability", "__i", |call| {
        call.compute_capability()
    }),
    started("cuDeviceCanAccessPeer", "_ii", |call| {
        call.can_access_peer()
    }),
    // Contexts.
    started("cuDevicePrimaryCtxRetain", "_i", |call| {
        call.retain_primary()
    })
    .failing_with(OUT_OF_MEMORY),
    started("cuDevicePrimaryCtxRelease", "i", |call| {
        call.release_primary()
    }),
    started("cuDevicePrimaryCtxReset", "i", |call| {
        let device = call.device(0)?;
        call.reset_primary(device)
    }),
    started("cuDevicePrimaryCtxSetFlags", "ii", |call| {
        call.set_primary_flags()
    }),
    started("cuDevicePrimaryCtxGetState", "i__", |call| {
        call.primary_state()
    }),
    started("cuCtxCreate", "_ii", |call| call.create_context(2)).failing_with(DEVICE_UNAVAILABLE),
    started("cuCtxCreate_v3", "__iii", |call| call.create_context(4))
        .failing_with(DEVICE_UNAVAILABLE)
        .since(11040),
    started("cuCtxCreate_v4", "__ii", |call| call.create_context(3))
        .failing_with(DEVICE_UNAVAILABLE)
        .since(12050),
    started("cuCtxDestroy", "h", |call| call.destroy_context()),
    started("cuCtxGetCurrent", "_", |call| call.store_current_context()),
    started("cuCtxSetCurrent", "h", |call| call.set_context()),
    started("cuCtxPushCurrent", "h", |call| call.push_context()),
    started("cuCtxPopCurrent", "_", |call| call.pop_context()),
    function("cuCtxGetDevice", "_", |call| call.store_current_device()),
    started("cuCtxGetDevice_v2", "_h", |call| {
        call.device_of_named_context()
    })
    .since(13000),
    started("cuCtxGetApiVersion", "h_", |call| {
        call.context_api_version()
    }),
    started("cuCtxGetId", "h_", |call| call.context_id()),
    function("cuCtxGetFlags", "_", |call| call.context_flags()),
    function("cuCtxSetFlags", "i", |call| call.set_context_flags()),
    function("cuCtxEnablePeerAccess", "hi", |call| {
        call.set_peer_access(true)
    }),
    function("cuCtxDisablePeerAccess", "h", |call| {
        call.set_peer_access(false)
    }),
    function("cuCtxGetStreamPriorityRange", "__", |call| {
        call.priority_range()
    }),
    function("cuCtxSynchronize", "", |call| call.synchronize_device()),
    started("cuCtxSynchronize_v2", "h", |call| {
        let context = call.named_context(0)?;
        call.synchronize_context(context)
    })
    .since(13000),
    // Memory.
    function("cuMemGetInfo", "__", |call| call.memory_info()),
    function("cuMemAlloc", "_n", |call| call.allocate(Residence::Device)),
    function("cuMemAllocPitch", "__nni", |call| call.allocate_rows()),
    function("cuMemAllocManaged", "_ni", |call| {
        call.allocate(Residence::Managed)
    }),
    function("cuMemAllocHost", "_n", |call| {
        call.allocate(Residence::Pinned)
    }),
    function("cuMemHostAlloc", "_ni", |call| {
        call.allocate(Residence::Pinned)
    }),
    started("cuMemFree", "p", |call| call.free(false)),
    started("cuMemFreeHost", "p", |call| call.free(true)),
    function("cuMemHostRegister", "pni", |call| call.lock_host_memory())
        .failing_with(OUT_OF_MEMORY),
    function("cuMemHostUnregister", "p", |call| call.unlock_host_memory()),
    function("cuMemHostGetDevicePointer", "_pi", |call| {
        call.device_pointer()
    }),
    function("cuMemHostGetFlags", "_p", |call| call.host_flags()),
    function("cuMemGetAddressRange", "__p", |call| call.address_range()),
    started("cuPointerGetAttribute", "_ip", |call| {
        call.pointer_attribute()
    }),
    started("cuPointerGetAttributes", "i__p", |call| {
        call.pointer_attributes()
    }),
    started("cuPointerSetAttribute", "_ip", |call| {
        call.set_pointer_attribute()
    }),
    // Virtual memory management.
    started("cuMemGetAllocationGranularity", "__i", |call| {
        call.granularity()
    }),
    started("cuMemAddressReserve", "_nn", |call| {
        call.reserve_addresses()
    })
    .failing_with(OUT_OF_MEMORY),
    started("cuMemAddressFree", "pn", |call| call.free_addresses()),
    started("cuMemCreate", "_n_", |call| call.create_physical()),
    started("cuMemRelease", "h", |call| call.release_physical()),
    started("cuMemRetainAllocationHandle", "_p", |call| {
        call.retain_physical()
    }),
    started("cuMemGetAllocationPropertiesFromHandle", "_h", |call| {
        call.physical_properties()
    }),
    started("cuMemMap", "pnnh", |call| call.map()).failing_with(OUT_OF_MEMORY),
    started("cuMemUnmap", "pn", |call| call.unmap()),
    started("cuMemSetAccess", "pn_n", |call| call.set_access()).failing_with(OUT_OF_MEMORY),
    started("cuMemGetAccess", "__p", |call| call.access()),
    // Copies.
    function("cuMemcpy", "ppn", |call| {
        call.copy(Sides::INFERRED, Synchronous)
    }),
    function("cuMemcpyAsync", "ppnh", |call| {
        call.copy(Sides::INFERRED, OnStream(3))
    }),
    function("cuMemcpyHtoD", "ppn", |call| {
        call.copy(Sides::TO_DEVICE, Synchronous)
    }),
    function("cuMemcpyHtoDAsync", "ppnh", |call| {
        call.copy(Sides::TO_DEVICE, OnStream(3))
    }),
    function("cuMemcpyDtoH", "ppn", |call| {
        call.copy(Sides::TO_HOST, Synchronous)
    }),
    function("cuMemcpyDtoHAsync", "ppnh", |call| {
        call.copy(Sides::TO_HOST, OnStream(3))
    }),
    function("cuMemcpyDtoD", "ppn", |call| {
        call.copy(Sides::ON_DEVICE, Synchronous)
    }),
    function("cuMemcpyDtoDAsync", "ppnh", |call| {
        call.copy(Sides::ON_DEVICE, OnStream(3))
    }),
    function("cuMemcpyPeer", "phphn", |call| {
        call.copy_between_peers(Synchronous)
    }),
    function("cuMemcpyPeerAsync", "phphnh", |call| {
        call.copy_between_peers(OnStream(5))
    }),
    function("cuMemcpy2D", "_", |call| {
        call.copy_described_rows(Synchronous)
    }),
    function("cuMemcpy2DUnaligned", "_", |call| {
        call.copy_described_rows(Synchronous)
    }),
    function("cuMemcpy2DAsync", "_h", |call| {
        call.copy_described_rows(OnStream(1))
    }),
    function("cuMemcpyBatchAsync", "___n__n_h", |call| call.copy_batch(8)),
    function("cuMemcpyBatchAsync_v2", "___n__nh", |call| {
        call.copy_batch(7)
    })
    .since(13000),
    function("cuMemsetD8", "pin", |call| call.fill(1, Synchronous)),
    function("cuMemsetD8Async", "pinh", |call| call.fill(1, OnStream(3))),
    function("cuMemsetD2D8", "pninn", |call| {
        call.fill_rows(1, Synchronous)
    }),
    function("cuMemsetD2D8Async", "pninnh", |call| {
        call.fill_rows(1, OnStream(5))
    }),
    function("cuMemsetD16", "pin", |call| call.fill(2, Synchronous)),
    function("cuMemsetD16Async", "pinh", |call| call.fill(2, OnStream(3))),
    function("cuMemsetD2D16", "pninn", |call| {
        call.fill_rows(2, Synchronous)
    }),
    function("cuMemsetD2D16Async", "pninnh", |call| {
        call.fill_rows(2, OnStream(5))
    }),
    function("cuMemsetD32", "pin", |call| call.fill(4, Synchronous)),
    function("cuMemsetD32Async", "pinh", |call| call.fill(4, OnStream(3))),
    function("cuMemsetD2D32", "pninn", |call| {
        call.fill_rows(4, Synchronous)
    }),
    function("cuMemsetD2D32Async", "pninnh", |call| {
        call.fill_rows(4, OnStream(5))
    }),
    // Pools.
    started("cuMemAllocAsync", "_nh", |call| call.allocate_on_stream()),
    started("cuMemAllocFromPoolAsync", "_nhh", |call| {
        call.allocate_from_pool()
    }),
    started("cuMemFreeAsync", "ph", |call| call.free_on_stream()),
    started("cuMemPoolCreate", "__", |call| call.create_pool()).failing_with(OUT_OF_MEMORY),
    started("cuMemPoolDestroy", "h", |call| call.destroy_pool()),
    started("cuMemPoolTrimTo", "hn", |call| call.trim_pool()),
    started("cuMemPoolGetAttribute", "hi_", |call| call.pool_attribute()),
    started("cuMemPoolSetAttribute", "hi_", |call| {
        call.set_pool_attribute()
    }),
    started("cuMemPoolGetAccess", "_h_", |call| call.pool_access()),
    started("cuMemPoolSetAccess", "h_n", |call| call.set_pool_access()),
    started("cuDeviceGetDefaultMemPool", "_i", |call| {
        let location = call.device_location(1)?;
        call.store_default_pool(location)
    }),
    started("cuDeviceGetMemPool", "_i", |call| {
        let location = call.device_location(1)?;
        call.store_current_pool(location)
    }),
    started("cuDeviceSetMemPool", "ih", |call| {
        let location = call.device_location(0)?;
        call.set_current_pool(location, call.arguments[1])
    }),
    started("cuMemGetDefaultMemPool", "__i", |call| {
        let location = call.named_location(1)?;
        call.store_default_pool(location)
    }),
    started("cuMemGetMemPool", "__i", |call| {
        let location = call.named_location(1)?;
        call.store_current_pool(location)
    }),
    started("cuMemSetMemPool", "_ih", |call| {
        let location = call.named_location(0)?;
        call.set_current_pool(location, call.arguments[2])
    }),
    function("cuMemAdvise", "pni", |call| call.take_advice()),
    function("cuMemPrefetchAsync", "pn", |call| call.take_advice()),
    // Streams and events.
    function("cuStreamCreateWithPriority", "_ii", |call| {
        call.create_stream(call.arguments[1], call.arguments[2])
    })
    .failing_with(OUT_OF_MEMORY),
    started("cuStreamDestroy", "h", |call| call.destroy_stream()),
    started("cuStreamSynchronize", "h", |call| call.synchronize_stream()),
    started("cuStreamQuery", "h", |call| {
        call.synchronize_stream().or_else(Session::not_ready)
    }),
    started("cuStreamWaitEvent", "hhi", |call| call.order_after_event()).failing_with(UNKNOWN),
    started("cuStreamGetDevice", "h_", |call| call.stream_device()),
    started("cuStreamGetFlags", "h_", |call| call.stream_flags()),
    started("cuStreamGetPriority", "h_", |call| call.stream_priority()),
    started("cuStreamGetId", "h_", |call| call.stream_id()),
    started("cuStreamIsCapturing", "h_", |call| call.capture_status()),
    started("cuStreamGetCaptureInfo", "h_", |call| call.capture_status()),
    anytime("cuThreadExchangeStreamCaptureMode", "_", |_| Ok(())),
    started("cuStreamAddCallback", "h__i", |call| {
        call.queue_host_function()
    })
    .failing_with(UNKNOWN),
    started("cuLaunchHostFunc", "h__", |call| call.queue_host_function()).failing_with(UNKNOWN),
    started("cuEventDestroy", "h", |call| call.destroy_event()),
    started("cuEventRecord", "hh", |call| call.record_event()).failing_with(UNKNOWN),
    started("cuEventRecordWithFlags", "hhi", |call| call.record_event()).failing_with(UNKNOWN),
    started("cuEventSynchronize", "h", |call| call.synchronize_event()),
    started("cuEventQuery", "h", |call| {
        call.synchronize_event().or_else(Session::not_ready)
    }),
    started("cuEventElapsedTime", "_hh", |call| call.elapsed_time()),
    function("cuStreamCreate", "_i", |call| {
        call.create_stream(call.arguments[1], 0)
    })
    .failing_with(OUT_OF_MEMORY),
    function("cuEventCreate", "_i", |call| {
        call.create_event(call.arguments[1])
    })
    .failing_with(OUT_OF_MEMORY),
    started("cuStreamGetCaptureInfo_v3", "h_", |call| {
        call.capture_status()
    })
    .since(12030),
    started("cuStreamGetCtx", "h_", |call| call.stream_context()),
    started("cuStreamGetCtx_v2", "h__", |call| call.stream_contexts()).since(12050),
    started("cuStreamWaitValue32", "hpii", |call| call.wait_for_value(4)),
    started("cuStreamWaitValue64", "hpni", |call| call.wait_for_value(8)),
    started("cuStreamWriteValue32", "hpii", |call| call.write_value(4)),
    started("cuStreamWriteValue64", "hpni", |call| call.write_value(8)),
    kernel("cuLaunchKernel"),
    kernel("cuLaunchKernelEx"),
    kernel("cuLaunchCooperativeKernel"),
    kernel("cuGraphLaunch"),
    kernel("cuModuleLoad"),
    kernel("cuModuleLoadData"),
    kernel("cuModuleLoadDataEx"),
    kernel("cuModuleGetFunction"),
    kernel("cuModuleUnload"),
    kernel("cuLibraryLoadData"),
];
