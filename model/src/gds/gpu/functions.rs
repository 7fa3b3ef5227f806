//! Every function that the stand-in exports, under its name without `_v2`, `_ptsz` and the like.

use super::super::codes::cuda;
use super::copies::Sides;
use super::memory::Residence;
use super::session::{Outcome, Session};
use super::transfers::Direction;

/// The library that a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// `libcufile`.
    CuFile,
    /// `libcudart`.
    Runtime,
    /// `libcuda`.
    Driver,
}

/// What must have happened before a function does its work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    /// CUDA has been initialised. The runtime and cuFile see to that themselves.
    Start,
    /// The thread has a context too, or cuFile's driver is open.
    Context,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    Status,
    Count,
    /// The name or the meaning of an error, which no timeline shows.
    Text,
}

/// One function of the interface.
pub struct Function {
    /// As C calls it.
    pub name: &'static str,
    /// Its library.
    pub api: Api,
    /// A letter for each: `p` a buffer, `h` a handle, `n` a size, `o` an offset, `i` an `int`, `_` another pointer.
    pub parameters: &'static str,
    pub(super) needs: Needs,
    pub(super) gives: Gives,
    pub(super) run: Run,
}

type Run = fn(&mut Session) -> Outcome;

impl Function {
    /// Looks one up.
    pub fn named(name: &str) -> Option<&'static Self> {
        FUNCTIONS.iter().find(|function| function.name == name)
    }

    /// Whether it only asks what there is, or starts CUDA, as a program does that then falls back to the CPU.
    pub fn is_probe(&self) -> bool {
        self.gives == Gives::Text || (self.api != Api::CuFile && self.needs != Needs::Context)
    }

    const fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    const fn giving(self, gives: Gives) -> Self {
        Self { gives, ..self }
    }
}

const fn function(name: &'static str, parameters: &'static str, run: Run) -> Function {
    let api = match name.as_bytes() {
        [b'c', b'u', b'F', b'i', b'l', b'e', ..] => Api::CuFile,
        [b'c', b'u', b'A'..=b'Z', ..] => Api::Driver,
        _ => Api::Runtime,
    };
    Function {
        name,
        api,
        parameters,
        needs: Needs::Context,
        gives: Gives::Status,
        run,
    }
}

const fn started(name: &'static str, parameters: &'static str, run: Run) -> Function {
    function(name, parameters, run).needing(Needs::Start)
}

const fn anytime(name: &'static str, parameters: &'static str, run: Run) -> Function {
    function(name, parameters, run).needing(Needs::Nothing)
}

const fn kernel(name: &'static str) -> Function {
    anytime(name, "", |call| {
        call.unsupported(
            cuda::NOT_SUPPORTED,
            "the stand-in has no GPU behind it, and cannot load or launch a kernel",
        )
    })
}

/// The interface.
pub static FUNCTIONS: &[Function] = &[
    function("cuFileDriverOpen", "", |_| Ok(())),
    anytime("cuFileDriverClose", "", |call| call.close_driver()),
    anytime("cuFileUseCount", "", |call| call.use_count()).giving(Gives::Count),
    anytime("cuFileGetVersion", "_", |call| call.cufile_version()),
    anytime("cuFileDriverGetProperties", "_", |call| {
        call.driver_properties()
    }),
    anytime("cuFileDriverSetPollMode", "_n", |call| call.set_poll_mode()),
    anytime("cuFileDriverSetMaxDirectIOSize", "n", |call| {
        call.set_limit(|limits| &mut limits.direct_io)
    }),
    anytime("cuFileDriverSetMaxCacheSize", "n", |call| {
        call.set_limit(|limits| &mut limits.cache)
    }),
    anytime("cuFileDriverSetMaxPinnedMemSize", "n", |call| {
        call.set_limit(|limits| &mut limits.pinned)
    }),
    function("cuFileHandleRegister", "__", |call| call.register_file()),
    anytime("cuFileHandleDeregister", "h", |call| call.deregister_file()),
    function("cuFileBufRegister", "pni", |call| call.register_buffer()),
    anytime("cuFileBufDeregister", "p", |call| call.deregister_buffer()),
    function("cuFileRead", "hpnoo", |call| {
        call.transfer_now(Direction::Read)
    })
    .giving(Gives::Count),
    function("cuFileWrite", "hpnoo", |call| {
        call.transfer_now(Direction::Write)
    })
    .giving(Gives::Count),
    function("cuFileReadAsync", "hp____h", |call| {
        call.transfer_later(Direction::Read)
    }),
    function("cuFileWriteAsync", "hp____h", |call| {
        call.transfer_later(Direction::Write)
    }),
    function("cuFileStreamRegister", "hi", |call| call.register_stream()),
    anytime("cuFileStreamDeregister", "h", |call| {
        call.deregister_stream()
    }),
    function("cuFileBatchIOSetUp", "_i", |call| call.set_up_batch()),
    function("cuFileBatchIOSubmit", "hi_i", |call| call.submit_batch()),
    function("cuFileBatchIOGetStatus", "hi___", |call| {
        call.batch_status()
    }),
    function("cuFileBatchIOCancel", "h", |call| call.cancel_batch()),
    anytime("cuFileBatchIODestroy", "h", |call| call.destroy_batch()),
    //
    anytime("cudaGetErrorName", "i", |call| call.error_text(false)).giving(Gives::Text),
    anytime("cudaGetErrorString", "i", |call| call.error_text(true)).giving(Gives::Text),
    anytime("cudaGetLastError", "", |call| call.last_error(true)).giving(Gives::Count),
    anytime("cudaPeekAtLastError", "", |call| call.last_error(false)).giving(Gives::Count),
    anytime("cudaDriverGetVersion", "_", |call| call.cuda_version()),
    anytime("cudaRuntimeGetVersion", "_", |call| call.cuda_version()),
    anytime("cudaGetDeviceCount", "_", |call| call.device_count()),
    started("cudaGetDevice", "_", |call| {
        call.store_int(call.arguments[0], 0)
    }),
    function("cudaSetDevice", "i", |call| call.device(0)),
    function("cudaSetDeviceFlags", "i", |_| Ok(())),
    started("cudaDeviceGetAttribute", "_ii", |call| {
        call.device_attribute()
    }),
    started("cudaGetDeviceProperties", "_i", |call| {
        call.device_properties()
    }),
    started("cudaDeviceGetPCIBusId", "_ii", |call| {
        call.device_text("0000:01:00.0")
    }),
    function("cudaDeviceGetStreamPriorityRange", "__", |call| {
        call.optional_ints([0, -1])
    }),
    function("cudaDeviceSynchronize", "", |call| call.wait_for_device()),
    started("cudaDeviceReset", "", |call| call.reset_primary()),
    function("cudaMemGetInfo", "__", |call| call.memory_info()),
    function("cudaMalloc", "_n", |call| call.allocate(Residence::Device)),
    function("cudaMallocAsync", "_nh", |call| {
        call.stream(2)
            .and_then(|_| call.allocate(Residence::Device))
    }),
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
    function("cudaFreeAsync", "ph", |call| {
        call.wait_for_stream(1).and_then(|()| call.free(false))
    }),
    function("cudaFreeHost", "p", |call| call.free(true)),
    function("cudaHostRegister", "pni", |call| call.lock_host_memory()),
    function("cudaHostUnregister", "p", |call| call.unlock_host_memory()),
    function("cudaHostGetDevicePointer", "_pi", |call| {
        call.device_pointer()
    }),
    function("cudaPointerGetAttributes", "_p", |call| {
        call.pointer_record()
    }),
    function("cudaMemcpy", "ppni", |call| {
        call.sides().and_then(|sides| call.copy(sides, None))
    }),
    function("cudaMemcpyAsync", "ppnih", |call| {
        call.sides().and_then(|sides| call.copy(sides, Some(4)))
    }),
    function("cudaMemset", "pin", |call| call.fill(1, None)),
    function("cudaMemsetAsync", "pinh", |call| call.fill(1, Some(3))),
    function("cudaStreamCreate", "_", |call| call.create_stream(0)),
    function("cudaStreamCreateWithFlags", "_i", |call| {
        call.create_stream(call.arguments[1])
    }),
    function("cudaStreamCreateWithPriority", "_ii", |call| {
        call.create_stream(call.arguments[1])
    }),
    function("cudaStreamDestroy", "h", |call| call.destroy_stream()),
    function("cudaStreamSynchronize", "h", |call| call.wait_for_stream(0)),
    function("cudaStreamQuery", "h", |call| {
        call.wait_for_stream(0).or_else(Session::not_ready)
    }),
    function("cudaStreamWaitEvent", "hhi", |call| {
        call.order_after_event()
    }),
    function("cudaStreamIsCapturing", "h_", |call| {
        call.stream(0)
            .and_then(|_| call.store_int(call.arguments[1], 0))
    }),
    function("cudaStreamAddCallback", "h__i", |call| {
        call.queue_host_function()
    }),
    function("cudaLaunchHostFunc", "h__", |call| {
        call.queue_host_function()
    }),
    function("cudaEventCreate", "_", |call| call.create_event()),
    function("cudaEventCreateWithFlags", "_i", |call| call.create_event()),
    function("cudaEventDestroy", "h", |call| call.destroy_event()),
    function("cudaEventRecord", "hh", |call| call.record_event()),
    function("cudaEventRecordWithFlags", "hhi", |call| {
        call.record_event()
    }),
    function("cudaEventSynchronize", "h", |call| call.wait_for_event(0)),
    function("cudaEventQuery", "h", |call| {
        call.wait_for_event(0).or_else(Session::not_ready)
    }),
    function("cudaEventElapsedTime", "_hh", |call| call.elapsed_time()),
    kernel("cudaLaunchKernel"),
    kernel("cudaLaunchKernelExC"),
    kernel("cudaLaunchCooperativeKernel"),
    kernel("cudaGraphLaunch"),
    kernel("__cudaLaunchKernel"),
    // A host function's own thread says when it starts and ends.
    anytime("understudyHostFunctionStarts", "_", |call| {
        call.start_host_function()
    }),
    anytime("understudyHostFunctionEnds", "_", |call| {
        call.end_host_function()
    }),
    //
    anytime("cuInit", "i", |call| call.start()),
    anytime("cuGetErrorName", "i_", |call| call.error_text(false)).giving(Gives::Text),
    anytime("cuGetErrorString", "i_", |call| call.error_text(true)).giving(Gives::Text),
    anytime("cuDriverGetVersion", "_", |call| call.cuda_version()),
    started("cuDeviceGetCount", "_", |call| call.device_count()),
    started("cuDeviceGet", "_i", |call| {
        call.device(1)
            .and_then(|()| call.store_int(call.arguments[0], 0))
    }),
    started("cuDeviceGetAttribute", "_ii", |call| {
        call.device_attribute()
    }),
    started("cuDeviceGetName", "_ii", |call| {
        call.device_text(super::contexts::DEVICE_NAME)
    }),
    started("cuDeviceGetPCIBusId", "_ii", |call| {
        call.device_text("0000:01:00.0")
    }),
    started("cuDeviceGetUuid", "_i", |call| {
        call.device(1)
            .and_then(|()| call.store(call.arguments[0], &[1; 16]))
    }),
    started("cuDeviceTotalMem", "_i", |call| call.total_memory()),
    started("cuDevicePrimaryCtxRetain", "_i", |call| {
        call.retain_primary()
    }),
    started("cuDevicePrimaryCtxRelease", "i", |call| {
        call.release_primary()
    }),
    started("cuDevicePrimaryCtxReset", "i", |call| {
        call.device(0).and_then(|()| call.reset_primary())
    }),
    started("cuDevicePrimaryCtxSetFlags", "ii", |call| call.device(0)),
    started("cuCtxCreate", "_", |call| call.create_context()),
    started("cuCtxDestroy", "h", |call| call.destroy_context()),
    started("cuCtxGetCurrent", "_", |call| call.current_context()),
    started("cuCtxSetCurrent", "h", |call| call.set_context()),
    started("cuCtxPushCurrent", "h", |call| call.push_context()),
    started("cuCtxPopCurrent", "_", |call| call.pop_context()),
    function("cuCtxGetDevice", "_", |call| {
        call.store_int(call.arguments[0], 0)
    }),
    function("cuCtxSetFlags", "i", |_| Ok(())),
    function("cuCtxGetStreamPriorityRange", "__", |call| {
        call.optional_ints([0, -1])
    }),
    function("cuCtxSynchronize", "", |call| call.wait_for_device()),
    function("cuMemGetInfo", "__", |call| call.memory_info()),
    function("cuMemAlloc", "_n", |call| call.allocate(Residence::Device)),
    function("cuMemAllocAsync", "_nh", |call| {
        call.stream(2)
            .and_then(|_| call.allocate(Residence::Device))
    }),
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
    started("cuMemFreeAsync", "ph", |call| {
        call.wait_for_stream(1).and_then(|()| call.free(false))
    }),
    started("cuMemFreeHost", "p", |call| call.free(true)),
    function("cuMemHostRegister", "pni", |call| call.lock_host_memory()),
    function("cuMemHostUnregister", "p", |call| call.unlock_host_memory()),
    function("cuMemHostGetDevicePointer", "_pi", |call| {
        call.device_pointer()
    }),
    function("cuMemGetAddressRange", "__p", |call| call.address_range()),
    started("cuPointerGetAttribute", "_ip", |call| {
        call.pointer_attribute()
    }),
    started("cuPointerGetAttributes", "i__p", |call| {
        call.pointer_attributes()
    }),
    started("cuPointerSetAttribute", "_ip", |call| {
        call.span(call.arguments[2], 0, 0).map(drop)
    }),
    function("cuMemcpy", "ppn", |call| call.copy(Sides::INFERRED, None)),
    function("cuMemcpyHtoD", "ppn", |call| {
        call.copy(Sides::TO_DEVICE, None)
    }),
    function("cuMemcpyDtoH", "ppn", |call| {
        call.copy(Sides::TO_HOST, None)
    }),
    function("cuMemcpyDtoD", "ppn", |call| {
        call.copy(Sides::ON_DEVICE, None)
    }),
    function("cuMemcpyAsync", "ppnh", |call| {
        call.copy(Sides::INFERRED, Some(3))
    }),
    function("cuMemcpyHtoDAsync", "ppnh", |call| {
        call.copy(Sides::TO_DEVICE, Some(3))
    }),
    function("cuMemcpyDtoHAsync", "ppnh", |call| {
        call.copy(Sides::TO_HOST, Some(3))
    }),
    function("cuMemcpyDtoDAsync", "ppnh", |call| {
        call.copy(Sides::ON_DEVICE, Some(3))
    }),
    function("cuMemsetD8", "pin", |call| call.fill(1, None)),
    function("cuMemsetD16", "pin", |call| call.fill(2, None)),
    function("cuMemsetD32", "pin", |call| call.fill(4, None)),
    function("cuMemsetD8Async", "pinh", |call| call.fill(1, Some(3))),
    function("cuMemsetD16Async", "pinh", |call| call.fill(2, Some(3))),
    function("cuMemsetD32Async", "pinh", |call| call.fill(4, Some(3))),
    function("cuStreamCreate", "_i", |call| {
        call.create_stream(call.arguments[1])
    }),
    function("cuStreamCreateWithPriority", "_ii", |call| {
        call.create_stream(call.arguments[1])
    }),
    started("cuStreamDestroy", "h", |call| call.destroy_stream()),
    started("cuStreamSynchronize", "h", |call| call.wait_for_stream(0)),
    started("cuStreamQuery", "h", |call| {
        call.wait_for_stream(0).or_else(Session::not_ready)
    }),
    started("cuStreamWaitEvent", "hhi", |call| call.order_after_event()),
    started("cuStreamGetCtx", "h_", |call| call.stream_context()),
    started("cuStreamIsCapturing", "h_", |call| {
        call.stream(0)
            .and_then(|_| call.store_int(call.arguments[1], 0))
    }),
    started("cuStreamAddCallback", "h__i", |call| {
        call.queue_host_function()
    }),
    started("cuLaunchHostFunc", "h__", |call| call.queue_host_function()),
    function("cuEventCreate", "_i", |call| call.create_event()),
    started("cuEventDestroy", "h", |call| call.destroy_event()),
    started("cuEventRecord", "hh", |call| call.record_event()),
    started("cuEventSynchronize", "h", |call| call.wait_for_event(0)),
    started("cuEventQuery", "h", |call| {
        call.wait_for_event(0).or_else(Session::not_ready)
    }),
    started("cuEventElapsedTime", "_hh", |call| call.elapsed_time()),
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
