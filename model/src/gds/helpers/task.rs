//! What a helper is asked, and what it answers.

use serde::{Deserialize, Serialize};

use super::super::codes;

/// The most bytes in a file or a buffer that is digested.
pub const LEN_MAX: u64 = 16 << 20;
/// How many offsets are drawn for [`Task::RandomOffsets`].
pub const DRAWS: u32 = 4096;

/// One job for a helper, which is a function that a GPUDirect Storage program uses to verify a transfer or to report an
/// error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Task {
    /// Give the SHA-256 of the start of a file.
    FileDigest(FileDigest),
    /// Give the SHA-256 of a range of device memory.
    DeviceDigest(DeviceDigest),
    /// Give this digest as text.
    PrintDigest(#[serde(with = "crate::notation::bytes")] Vec<u8>),
    /// Give the size of a file with this many bytes. `None` is a descriptor that has been closed.
    FileSize(Option<u64>),
    /// Draw 4,096 offsets into a file with this many bytes, and give the largest.
    RandomOffsets(u64),
    /// Describe why `cuFileRead` has failed.
    DescribeResult {
        /// The value that `cuFileRead` returned: -1, or a negated cuFile error code.
        result: i64,
        /// The value of `errno` after the call.
        errno: i32,
    },
    /// Describe a `CUfileError_t`.
    DescribeStatus {
        /// The cuFile error code.
        code: i32,
        /// The CUDA driver's error code, which matters only if `code` is 5011 (`CU_FILE_CUDA_DRIVER_ERROR`).
        cuda: i32,
    },
    /// Name a CUDA error.
    DescribeCuda {
        /// The CUDA error code to name.
        code: i32,
        /// Whether the code comes from the driver API, and not from the runtime API.
        driver: bool,
    },
    /// Check the result of a CUDA call: answer 0 to go on, or refuse to stop the program.
    CheckCall {
        /// The code that the CUDA call returned, where 0 is success.
        code: i32,
        /// Whether the code comes from the driver API, and not from the runtime API.
        driver: bool,
    },
}

/// A task to compute the SHA-256 of the start of a file. [`FileDigest::open`] gives the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FileDigest {
    /// The file's size in bytes, or `None` if the file does not exist.
    pub len: Option<u64>,
    /// How many bytes to digest from the start of the file. Zero means the whole file.
    pub bytes: u64,
    /// The fault that reads of the file meet, if any. It does not change the size that the file reports.
    pub fault: Option<ReadFault>,
    /// The OpenSSL that is installed, which matters only to a helper that loads it.
    #[serde(default)]
    pub crypto: Crypto,
}

/// A task to compute the SHA-256 of a range of GPU memory. [`DeviceDigest::with_device`] gives the buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DeviceDigest {
    /// The buffer's size in bytes.
    pub len: u64,
    /// The offset of the first byte to digest, which may lie outside the buffer.
    pub offset: u64,
    /// How many bytes to digest. Zero means all from `offset` to the end of the buffer.
    pub bytes: u64,
    /// The offset of a byte that makes every copy that includes it fail, if there is one.
    pub failing_byte: Option<u64>,
    /// The OpenSSL that is installed, which matters only to a helper that loads it.
    #[serde(default)]
    pub crypto: Crypto,
}

/// A fault in the reads of a [`FileDigest`]'s file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReadFault {
    /// Each read returns at most this many bytes.
    Short(u64),
    /// The file has been truncated to this many bytes since its size was read.
    Truncated(u64),
    /// Reading the byte at this offset fails with `EIO`.
    Error(u64),
}

/// What a helper finds when it loads OpenSSL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Crypto {
    /// The OpenSSL that is installed for this digest.
    pub library: Library,
    /// The OpenSSL that was installed for an earlier digest in the same process, if there was one.
    pub earlier: Option<Library>,
    /// Whether another thread makes a whole digest while this one waits for its first bytes.
    pub overlapped: bool,
}

/// A simulated installation of OpenSSL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Library {
    /// The release that is installed.
    pub release: Release,
    /// The library's fault, or `None` if it works.
    pub fault: Option<CryptoFault>,
}

/// A release of OpenSSL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Release {
    /// `libssl.so.3` and `libcrypto.so.3`.
    #[default]
    #[serde(rename = "3")]
    V3,
    /// `libcrypto.so.1.1`.
    #[serde(rename = "1.1")]
    V1_1,
    /// `libcrypto.so.10`, which has no `EVP_MD_CTX_new` or `EVP_MD_CTX_free`.
    #[serde(rename = "1.0")]
    V1_0,
    /// OpenSSL is not installed.
    #[serde(rename = "none")]
    Absent,
}

/// A fault in a simulated OpenSSL [`Library`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CryptoFault {
    /// The library does not export this symbol.
    Missing(String),
    /// `EVP_MD_CTX_new` gives null.
    NoContext,
    /// Every step of a digest reports an error, as when a policy forbids the algorithm.
    Refuses,
}

impl Library {
    /// Creates a library of this release, with a fault or without one.
    pub fn new(release: Release, fault: Option<CryptoFault>) -> Self {
        Self { release, fault }
    }
}

impl Task {
    /// Returns the name that JSON uses for this kind of task, such as `file-digest`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::FileDigest(_) => "file-digest",
            Self::DeviceDigest(_) => "device-digest",
            Self::PrintDigest(_) => "print-digest",
            Self::FileSize(_) => "file-size",
            Self::RandomOffsets(_) => "random-offsets",
            Self::DescribeResult { .. } => "describe-result",
            Self::DescribeStatus { .. } => "describe-status",
            Self::DescribeCuda { .. } => "describe-cuda",
            Self::CheckCall { .. } => "check-call",
        }
    }

    #[doc(hidden)]
    pub fn crypto(&self) -> Option<&Crypto> {
        match self {
            Self::FileDigest(FileDigest { crypto, .. })
            | Self::DeviceDigest(DeviceDigest { crypto, .. }) => Some(crypto),
            _ => None,
        }
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        let is_file_error = |code: i32| codes::file_error(code).is_some();
        let is_cuda = |code: i32, driver: bool| {
            codes::CUDA
                .iter()
                .any(|row| row.0 == code && !(driver && row.2.is_empty()))
        };
        let (holds, otherwise) = match *self {
            Self::FileDigest(FileDigest {
                fault: Some(ReadFault::Short(0)),
                ..
            }) => (false, "a short read has a byte"),
            Self::FileDigest(FileDigest { len, .. }) => {
                (len <= Some(LEN_MAX), "a file has at most 16 MiB")
            }
            Self::DeviceDigest(DeviceDigest { len, .. }) => {
                (len <= LEN_MAX, "a buffer has at most 16 MiB")
            }
            Self::PrintDigest(ref digest) => (digest.len() == 32, "a digest has 32 bytes"),
            Self::FileSize(len) => (len <= Some(1 << 40), "a file has at most 1 TiB"),
            Self::RandomOffsets(len) => (
                (1..=64).contains(&len),
                "offsets are drawn for 1 to 64 bytes",
            ),
            Self::DescribeResult { result: -1, errno } => {
                (is_file_error(errno), "the model does not know this errno")
            }
            Self::DescribeResult { result, .. } => (
                result < -5000 && result > -6000 && is_file_error(-result as i32),
                "a result is -1 or a negated cuFile code",
            ),
            Self::DescribeStatus { code, cuda } => {
                (is_file_error(code) && is_cuda(cuda, true), "unknown code")
            }
            Self::DescribeCuda { code, driver } | Self::CheckCall { code, driver } => {
                (is_cuda(code, driver), "unknown code")
            }
        };
        if holds { Ok(()) } else { Err(otherwise.into()) }
    }
}

/// A helper's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a string, or a whole number that is not negative"
)]
#[non_exhaustive]
pub enum Value {
    /// A size or an offset.
    Number(u64),
    /// A description, or a digest in hex.
    Text(String),
}

/// A helper's result for a [`Task`], with its side effects. The default value stands for a reported error.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    /// The helper's result, or `None` if it reported an error.
    pub value: Option<Value>,
    /// Whether the helper tried to copy from outside the device buffer.
    pub reads_outside: bool,
    /// How many shared libraries the helper has opened and not closed.
    pub libraries_open: u32,
}

impl Answer {
    /// Creates the answer to a digest task from the digest's raw bytes, which it stores as hex.
    pub fn digest(bytes: impl AsRef<[u8]>) -> Self {
        Self::text(hex::encode(bytes))
    }

    /// Creates an answer that is text: the description of an error, or a printed digest.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            value: Some(Value::Text(text.into())),
            ..Self::default()
        }
    }

    /// Creates an answer that is a number, such as a size or an offset.
    pub fn number(number: u64) -> Self {
        Self {
            value: Some(Value::Number(number)),
            ..Self::default()
        }
    }
}
