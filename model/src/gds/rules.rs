//! The rules of the `gds` suite.

use crate::Rule;
use crate::rule::{CHECK_FAILED, EXIT_STATUS, MODEL_DIFFERS};

const CUFILE: &str = "NVIDIA's cuFile API Reference";
const CUDA: &str = "NVIDIA's cuFile API Reference and CUDA Runtime API";

/// Every rule, in the order of the manual.
pub static ALL: &[&Rule] = &[
    &OUT_OF_RANGE,
    &INVALID_ARGUMENT,
    &USE_AFTER_FREE,
    &USE_AFTER_DEREGISTER,
    &FREED_WHILE_REGISTERED,
    &PENDING_TRANSFER,
    &HOST_RACE,
    &FILE_RACE,
    &CLOSED_DESCRIPTOR,
    &OVERSIZED_BATCH,
    &HOST_ACCESS,
    &USE_AFTER_FORK,
    &AFTER_MAIN,
    &LEAK,
    &EXIT_STATUS,
    &CHECK_FAILED,
    &WRONG_RESULT,
    &HIDDEN_FAILURE,
    &SPURIOUS_FAILURE,
    &MODEL_DIFFERS,
];

/// Every access stays inside its buffer.
pub static OUT_OF_RANGE: Rule = Rule {
    name: "out-of-range",
    summary: "a range leaves its allocation or its registration",
    explanation: "A transfer, a copy or a registration must lie inside one allocation, and a transfer that names a registered buffer must lie inside the registered length, which is in bytes. No offset may be negative, no sum may overflow, and the size of a transfer on a stream may shrink after the call but not grow. A helper that draws offsets must keep them below its bound.",
    source: CUFILE,
};

/// Arguments mean something.
pub static INVALID_ARGUMENT: Rule = Rule {
    name: "invalid-argument",
    summary: "a call gets a null or wild pointer, or a value that it forbids",
    explanation: "Pointers must be valid and of the kind that the call names, handles must come from the library, and nothing is registered twice. A null pointer often means that an earlier error was ignored. Once an injected fault has refused a program something, it may release what it never got.",
    source: CUDA,
};

/// Nothing is used after its end.
pub static USE_AFTER_FREE: Rule = Rule {
    name: "use-after-free",
    summary: "memory, a stream, an event, a batch or a library is used after its release",
    explanation: "What has been freed, destroyed or unloaded must not be used or released again. A real GPU soon gives the address to another buffer, so the mistake corrupts data and shows no error.",
    source: CUDA,
};

/// A registration ends once.
pub static USE_AFTER_DEREGISTER: Rule = Rule {
    name: "use-after-deregister",
    summary: "a file handle or a registration is used after its end",
    explanation: "A file handle is dead after cuFileHandleDeregister or cuFileDriverClose, and a buffer or a stream can be deregistered only while it is registered. A transfer into a buffer that is no longer registered is allowed, and only slower.",
    source: CUFILE,
};

/// Deregistering comes first.
pub static FREED_WHILE_REGISTERED: Rule = Rule {
    name: "freed-while-registered",
    summary: "a buffer or a stream is released before it is deregistered",
    explanation: "cuFile keeps a registered buffer pinned and remembers its address. It must be deregistered before it is freed, or a later allocation at that address is taken for it. The same holds for a registered stream.",
    source: CUFILE,
};

/// A transfer owns its buffer until the program has waited for it.
pub static PENDING_TRANSFER: Rule = Rule {
    name: "pending-transfer",
    summary: "a buffer is freed or reused while a transfer is pending",
    explanation: "A batch entry is pending until its event has been fetched, and an operation on a stream until the program has waited for it. Until then its buffer, its handle and the driver must stay, and nothing may write what it touches, or read what it writes, unless a stream or an event orders the two. cuFileRead, cuFileWrite and batches are ordered against no stream.",
    source: CUDA,
};

/// The host leaves pinned memory alone during a transfer.
pub static HOST_RACE: Rule = Rule {
    name: "host-race",
    summary: "the host touches pinned memory during a transfer",
    explanation: "A device reads and writes pinned or managed memory by itself, some time after the call that has queued the work. Until the program has waited for that work, the host must not write what it reads, nor touch what it writes. The usual mistake is to refill a staging buffer before its last copy has finished.",
    source: CUDA,
};

/// Two transfers that are not ordered keep to their own ranges of a file.
pub static FILE_RACE: Rule = Rule {
    name: "file-race",
    summary: "a range of a file is read or written while a transfer on it is pending",
    explanation: "The entries of a batch, transfers on two streams, cuFileRead, cuFileWrite and plain reads and writes happen in any order unless the program waits in between. If two of them overlap in a file and one writes, the file or the buffer gets either's bytes, or some of each.",
    source: CUFILE,
};

/// A handle needs its descriptor.
pub static CLOSED_DESCRIPTOR: Rule = Rule {
    name: "closed-descriptor",
    summary: "a file's descriptor is closed while cuFile needs it",
    explanation: "A handle does not own its descriptor. The descriptor must stay open until the handle has been deregistered: its number may otherwise go to another file, which the next transfer then reads or overwrites.",
    source: CUFILE,
};

/// A batch has a size.
pub static OVERSIZED_BATCH: Rule = Rule {
    name: "oversized-batch",
    summary: "a batch is larger than the limit, or than it was set up for",
    explanation: "A batch has at most max_batch_io_size entries, which is 128 unless it is configured, and holds no more at a time than it was set up for. Split the work, and check the result of the set-up.",
    source: CUFILE,
};

/// Device memory is the device's.
pub static HOST_ACCESS: Rule = Rule {
    name: "host-access",
    summary: "the host reads or writes through a device pointer",
    explanation: "The CPU cannot reach device memory, or pinned memory that has been freed, and gets a segmentation fault. Copy the bytes to the host first.",
    source: CUDA,
};

/// A child cannot use its parent's GPU.
pub static USE_AFTER_FORK: Rule = Rule {
    name: "use-after-fork",
    summary: "a forked child uses what its parent has initialised",
    explanation: "Neither CUDA nor cuFile survives a fork. Fork before the first call, or execute a new program in the child.",
    source: CUFILE,
};

/// CUDA ends with `main`.
pub static AFTER_MAIN: Rule = Rule {
    name: "after-main",
    summary: "cuFile or CUDA is called after main has returned",
    explanation: "CUDA keeps global state that is torn down while a process exits, in no defined order with the program's own destructors and atexit handlers. A call from one of those is undefined, and closing cuFile's driver there is known to crash. Release everything before main returns, or leave it to the end of the process.",
    source: "NVIDIA's CUDA C++ Programming Guide, on the runtime's initialisation",
};

/// What is acquired is released.
pub static LEAK: Rule = Rule {
    name: "leak",
    summary: "memory, a registration, a batch or a library is never released",
    explanation: "A process that succeeds must have freed its device and pinned memory, deregistered its files and buffers, and destroyed its batches. Destroying the context or closing the driver releases what belongs to it. A program that gives up need not clean up. A helper must close each library that it opens.",
    source: CUDA,
};

/// A helper's answer is true.
pub static WRONG_RESULT: Rule = Rule {
    name: "wrong-result",
    summary: "a helper gives a wrong digest, size or description",
    explanation: "A digest is the SHA-256 of exactly the bytes that were asked for, and prints as 64 hex digits. A description names the error that happened: a result of -1 leaves that in errno, which may hold a POSIX error or a cuFile code, and any other negative result is a cuFile code.",
    source: "FIPS 180-4, and NVIDIA's cuFile API Reference",
};

/// A helper that fails says so.
pub static HIDDEN_FAILURE: Rule = Rule {
    name: "hidden-failure",
    summary: "a helper reports success although it has failed",
    explanation: "When a read, a copy or the digest library fails, or the range does not exist, a helper must report an error. A digest of whatever was left in a buffer can match falsely, and so pass a transfer that lost data.",
    source: "what a checksum is for",
};

/// A helper that can succeed does.
pub static SPURIOUS_FAILURE: Rule = Rule {
    name: "spurious-failure",
    summary: "a helper fails although nothing is wrong",
    explanation: "With a valid range, a usable digest library and no fault but short reads, a helper must answer, whatever earlier calls have met. It may refuse an empty range.",
    source: "what a checksum is for",
};
