//! The error codes of cuFile, CUDA and the kernel, each with words of this project's own.

/// cuFile's codes lie above this, and POSIX errors below.
pub const CUFILE_BASE: i32 = 5000;

/// The cuFile codes that the model returns.
#[allow(missing_docs)]
pub mod cufile {
    pub const NOT_INITIALIZED: i32 = 5001;
    pub const INVALID_PROPERTIES: i32 = 5002;
    pub const UNSUPPORTED_LIMIT: i32 = 5003;
    pub const VERSION_MISMATCH: i32 = 5004;
    pub const VERSION_UNREADABLE: i32 = 5005;
    pub const CLOSING: i32 = 5006;
    pub const PLATFORM_NOT_SUPPORTED: i32 = 5007;
    pub const IO_NOT_SUPPORTED: i32 = 5008;
    pub const NVFS_ERROR: i32 = 5010;
    pub const CUDA_ERROR: i32 = 5011;
    pub const POINTER_INVALID: i32 = 5012;
    pub const MEMORY_TYPE: i32 = 5013;
    pub const PAST_ALLOCATION: i32 = 5014;
    pub const OVER_PIN_LIMIT: i32 = 5016;
    pub const PAST_REGISTRATION: i32 = 5017;
    pub const FILE_TYPE: i32 = 5018;
    pub const OPEN_FLAG: i32 = 5019;
    pub const INVALID_VALUE: i32 = 5022;
    pub const MEMORY_REGISTERED: i32 = 5023;
    pub const MEMORY_NOT_REGISTERED: i32 = 5024;
    pub const PERMISSION: i32 = 5025;
    pub const ALREADY_OPEN: i32 = 5026;
    pub const HANDLE_NOT_REGISTERED: i32 = 5027;
    pub const HANDLE_REGISTERED: i32 = 5028;
    pub const INTERNAL: i32 = 5030;
    pub const PINNING_FAILED: i32 = 5036;
    pub const BATCH_FULL: i32 = 5037;
    pub const BATCH_STATUS_FAILED: i32 = 5041;
    pub const BATCH_CANCEL_FAILED: i32 = 5042;
}

/// The codes of CUDA's runtime and driver, which agree wherever both have one.
#[allow(missing_docs)]
pub mod cuda {
    pub const INVALID_VALUE: i32 = 1;
    pub const OUT_OF_MEMORY: i32 = 2;
    pub const NOT_INITIALIZED: i32 = 3;
    pub const INVALID_PITCH: i32 = 12;
    pub const DIRECTION: i32 = 21;
    pub const DEVICE_UNAVAILABLE: i32 = 46;
    pub const NO_DEVICE: i32 = 100;
    pub const INVALID_DEVICE: i32 = 101;
    pub const INVALID_CONTEXT: i32 = 201;
    pub const PEER_UNSUPPORTED: i32 = 217;
    pub const INVALID_HANDLE: i32 = 400;
    pub const NOT_READY: i32 = 600;
    pub const PEER_ENABLED: i32 = 704;
    pub const PEER_NOT_ENABLED: i32 = 705;
    pub const HOST_REGISTERED: i32 = 712;
    pub const HOST_NOT_REGISTERED: i32 = 713;
    pub const NOT_PERMITTED: i32 = 800;
    pub const NOT_SUPPORTED: i32 = 801;
    pub const UNKNOWN: i32 = 999;
}

/// Linux's numbers.
#[allow(missing_docs)]
pub mod posix {
    pub const EIO: i32 = 5;
    pub const EBADF: i32 = 9;
}

/// POSIX errors that a transfer can give, with their names and what the C library calls them.
pub const POSIX: &[(i32, &str, &str)] = &[
    (1, "EPERM", "Operation not permitted"),
    (5, "EIO", "Input/output error"),
    (9, "EBADF", "Bad file descriptor"),
    (12, "ENOMEM", "Cannot allocate memory"),
    (22, "EINVAL", "Invalid argument"),
    (27, "EFBIG", "File too large"),
    (28, "ENOSPC", "No space left on device"),
];

/// Each code, its name after `CU_FILE_`, and its meaning.
pub const CUFILE: &[(i32, &str, &str)] = &[
    (
        5001,
        "DRIVER_NOT_INITIALIZED",
        "the cuFile driver is not open",
    ),
    (5002, "DRIVER_INVALID_PROPS", "a driver property is wrong"),
    (5003, "DRIVER_UNSUPPORTED_LIMIT", "a limit is out of range"),
    (
        5004,
        "DRIVER_VERSION_MISMATCH",
        "the kernel module has another version",
    ),
    (
        5005,
        "DRIVER_VERSION_READ_ERROR",
        "the kernel module's version cannot be read",
    ),
    (
        5006,
        "DRIVER_CLOSING",
        "the driver is busy, or is being closed",
    ),
    (
        5007,
        "PLATFORM_NOT_SUPPORTED",
        "this platform cannot do direct transfers",
    ),
    (
        5008,
        "IO_NOT_SUPPORTED",
        "this file system cannot do direct transfers",
    ),
    (
        5009,
        "DEVICE_NOT_SUPPORTED",
        "this GPU cannot do direct transfers",
    ),
    (5010, "NVFS_DRIVER_ERROR", "the kernel module has failed"),
    (5011, "CUDA_DRIVER_ERROR", "a CUDA call has failed"),
    (5012, "CUDA_POINTER_INVALID", "the pointer is to no buffer"),
    (
        5013,
        "CUDA_MEMORY_TYPE_INVALID",
        "the memory is of the wrong kind",
    ),
    (
        5014,
        "CUDA_POINTER_RANGE_ERROR",
        "the range leaves its allocation",
    ),
    (
        5015,
        "CUDA_CONTEXT_MISMATCH",
        "the memory belongs to another context",
    ),
    (
        5016,
        "INVALID_MAPPING_SIZE",
        "too much memory would be pinned",
    ),
    (
        5017,
        "INVALID_MAPPING_RANGE",
        "the range leaves its registration",
    ),
    (5018, "INVALID_FILE_TYPE", "this is no regular file"),
    (
        5019,
        "INVALID_FILE_OPEN_FLAG",
        "the file was opened with a forbidden flag",
    ),
    (5020, "DIO_NOT_SET", "the file was opened without O_DIRECT"),
    (5022, "INVALID_VALUE", "an argument is wrong"),
    (
        5023,
        "MEMORY_ALREADY_REGISTERED",
        "the buffer has been registered before",
    ),
    (
        5024,
        "MEMORY_NOT_REGISTERED",
        "the buffer has no registration",
    ),
    (
        5025,
        "PERMISSION_DENIED",
        "the driver or the file may not be opened",
    ),
    (
        5026,
        "DRIVER_ALREADY_OPEN",
        "the driver has been opened before",
    ),
    (
        5027,
        "HANDLE_NOT_REGISTERED",
        "the handle has no registration",
    ),
    (
        5028,
        "HANDLE_ALREADY_REGISTERED",
        "the descriptor has been registered before",
    ),
    (5029, "DEVICE_NOT_FOUND", "there is no such GPU"),
    (5030, "INTERNAL_ERROR", "something has failed inside cuFile"),
    (
        5031,
        "GETNEWFD_FAILED",
        "no further descriptor could be had",
    ),
    (
        5033,
        "NVFS_SETUP_ERROR",
        "the kernel module could not be set up",
    ),
    (5034, "IO_DISABLED", "the configuration excludes this file"),
    (
        5035,
        "BATCH_SUBMIT_FAILED",
        "the batch could not be started",
    ),
    (
        5036,
        "GPU_MEMORY_PINNING_FAILED",
        "the buffer could not be pinned",
    ),
    (5037, "BATCH_FULL", "the batch has no room"),
    (
        5038,
        "ASYNC_NOT_SUPPORTED",
        "transfers on streams are not available",
    ),
    (
        5039,
        "INTERNAL_BATCH_SETUP_ERROR",
        "the batch cannot be set up just now",
    ),
    (
        5040,
        "INTERNAL_BATCH_SUBMIT_ERROR",
        "the batch cannot be started just now",
    ),
    (
        5041,
        "INTERNAL_BATCH_GETSTATUS_ERROR",
        "the batch's events cannot be had just now",
    ),
    (
        5042,
        "INTERNAL_BATCH_CANCEL_ERROR",
        "the batch cannot be cancelled just now",
    ),
    (5043, "NOMEM_ERROR", "cuFile is short of memory"),
    (5044, "IO_ERROR", "a transfer has failed"),
    (
        5045,
        "INTERNAL_BUF_REGISTER_ERROR",
        "registering the buffer has failed inside cuFile",
    ),
    (5046, "HASH_OPR_ERROR", "one of cuFile's tables has failed"),
    (
        5047,
        "INVALID_CONTEXT_ERROR",
        "the batch or the context is not valid",
    ),
    (
        5048,
        "NVFS_INTERNAL_DRIVER_ERROR",
        "something has failed inside the kernel module",
    ),
    (
        5049,
        "BATCH_NOCOMPAT_ERROR",
        "the batch needs the compatibility mode, which is off",
    ),
    (5050, "IO_MAX_ERROR", "no code is higher"),
];

/// Each code, its name in the runtime and in the driver, and its meaning. The driver lacks some.
pub const CUDA: &[(i32, &str, &str, &str)] = &[
    (0, "cudaSuccess", "CUDA_SUCCESS", "no error"),
    (
        1,
        "cudaErrorInvalidValue",
        "CUDA_ERROR_INVALID_VALUE",
        "invalid argument",
    ),
    (
        2,
        "cudaErrorMemoryAllocation",
        "CUDA_ERROR_OUT_OF_MEMORY",
        "out of memory",
    ),
    (
        3,
        "cudaErrorInitializationError",
        "CUDA_ERROR_NOT_INITIALIZED",
        "not initialised",
    ),
    (
        4,
        "cudaErrorCudartUnloading",
        "CUDA_ERROR_DEINITIALIZED",
        "CUDA is being shut down",
    ),
    (12, "cudaErrorInvalidPitchValue", "", "the pitch is wrong"),
    (
        21,
        "cudaErrorInvalidMemcpyDirection",
        "",
        "no such direction for a copy",
    ),
    (
        35,
        "cudaErrorInsufficientDriver",
        "",
        "the driver is older than the runtime",
    ),
    (
        46,
        "cudaErrorDevicesUnavailable",
        "CUDA_ERROR_DEVICE_UNAVAILABLE",
        "the device is busy",
    ),
    (
        100,
        "cudaErrorNoDevice",
        "CUDA_ERROR_NO_DEVICE",
        "there is no GPU",
    ),
    (
        101,
        "cudaErrorInvalidDevice",
        "CUDA_ERROR_INVALID_DEVICE",
        "no GPU has this number",
    ),
    (
        201,
        "cudaErrorDeviceUninitialized",
        "CUDA_ERROR_INVALID_CONTEXT",
        "there is no valid context",
    ),
    (
        217,
        "cudaErrorPeerAccessUnsupported",
        "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED",
        "these two devices are no peers",
    ),
    (
        400,
        "cudaErrorInvalidResourceHandle",
        "CUDA_ERROR_INVALID_HANDLE",
        "the handle is not valid",
    ),
    (
        500,
        "cudaErrorSymbolNotFound",
        "CUDA_ERROR_NOT_FOUND",
        "there is no such symbol",
    ),
    (
        600,
        "cudaErrorNotReady",
        "CUDA_ERROR_NOT_READY",
        "the work has not finished",
    ),
    (
        700,
        "cudaErrorIllegalAddress",
        "CUDA_ERROR_ILLEGAL_ADDRESS",
        "the device has touched an address that it may not",
    ),
    (
        704,
        "cudaErrorPeerAccessAlreadyEnabled",
        "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED",
        "the peer has been enabled before",
    ),
    (
        705,
        "cudaErrorPeerAccessNotEnabled",
        "CUDA_ERROR_PEER_ACCESS_NOT_ENABLED",
        "the peer has never been enabled",
    ),
    (
        712,
        "cudaErrorHostMemoryAlreadyRegistered",
        "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED",
        "registered before",
    ),
    (
        713,
        "cudaErrorHostMemoryNotRegistered",
        "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED",
        "never registered",
    ),
    (
        800,
        "cudaErrorNotPermitted",
        "CUDA_ERROR_NOT_PERMITTED",
        "this call is not allowed here",
    ),
    (
        801,
        "cudaErrorNotSupported",
        "CUDA_ERROR_NOT_SUPPORTED",
        "understudy's stand-in cannot do this",
    ),
    (
        999,
        "cudaErrorUnknown",
        "CUDA_ERROR_UNKNOWN",
        "the device has failed",
    ),
];

/// The name and the meaning of a POSIX error or a cuFile code.
pub fn file_error(code: i32) -> Option<(&'static str, &'static str)> {
    POSIX
        .iter()
        .chain(CUFILE)
        .find(|(known, ..)| *known == code)
        .map(|(_, name, words)| (*name, *words))
}
