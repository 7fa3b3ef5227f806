//! What a helper is asked, and what it answers.

use serde::{Deserialize, Serialize};

use super::super::codes;

/// The most bytes in a file or a buffer that is digested.
pub const LEN_MAX: u64 = 16 << 20;
/// How many offsets are drawn for [`Task::RandomOffsets`].
pub const DRAWS: u32 = 4096;

/// One job for a helper.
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
        /// What it returned.
        result: i64,
        /// What it left in `errno`.
        errno: i32,
    },
    /// Describe a `CUfileError_t`.
    DescribeStatus {
        /// cuFile's code.
        code: i32,
        /// CUDA's, which matters if the other is 5011.
        cuda: i32,
    },
    /// Name a CUDA error.
    DescribeCuda {
        /// The code.
        code: i32,
        /// Whether it is the driver's, and not the runtime's.
        driver: bool,
    },
    /// Go on after a CUDA call that gave this code, by answering 0, or stop, by refusing.
    CheckCall {
        /// The code.
        code: i32,
        /// Whether it is the driver's, and not the runtime's.
        driver: bool,
    },
}

/// A file to digest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FileDigest {
    /// Its size. `None` is a file that does not exist.
    pub len: Option<u64>,
    /// How many of its first bytes to digest. Zero means all.
    pub bytes: u64,
    /// What goes wrong after its size has been read.
    pub fault: Option<ReadFault>,
    /// For a helper that loads OpenSSL.
    #[serde(default)]
    pub crypto: Crypto,
}

/// A device buffer to digest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct DeviceDigest {
    /// Its size.
    pub len: u64,
    /// Where to start.
    pub offset: u64,
    /// How many bytes to digest. Zero means all the rest.
    pub bytes: u64,
    /// Every copy that includes this byte fails.
    pub failing_byte: Option<u64>,
    /// For a helper that loads OpenSSL.
    #[serde(default)]
    pub crypto: Crypto,
}

/// How reads go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReadFault {
    /// Each gives at most this many bytes.
    Short(u64),
    /// The file now ends here.
    Truncated(u64),
    /// Reading this byte fails with `EIO`.
    Error(u64),
}

/// What a helper finds when it loads OpenSSL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Crypto {
    /// What is there now.
    pub library: Library,
    /// What was there for a digest that the same process has made before.
    pub earlier: Option<Library>,
    /// Whether another thread makes a whole digest while this one waits for its first bytes.
    pub overlapped: bool,
}

/// One OpenSSL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Library {
    /// Which it is.
    pub release: Release,
    /// What is wrong with it.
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
    /// None is installed.
    #[serde(rename = "none")]
    Absent,
}

/// What is wrong with an OpenSSL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CryptoFault {
    /// It lacks this symbol.
    Missing(String),
    /// `EVP_MD_CTX_new` gives null.
    NoContext,
    /// Every step of a digest reports an error, as when a policy forbids the algorithm.
    Refuses,
}

impl Library {
    /// One with this fault.
    pub fn new(release: Release, fault: Option<CryptoFault>) -> Self {
        Self { release, fault }
    }
}

impl Task {
    /// As in JSON.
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

/// What a helper gave, and what it did on the way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    /// `None` if it reported an error.
    pub value: Option<Value>,
    /// Whether it tried to copy from outside the device buffer.
    pub reads_outside: bool,
    /// How many libraries it has opened and not closed.
    pub libraries_open: u32,
}

impl Answer {
    /// A digest.
    pub fn digest(bytes: impl AsRef<[u8]>) -> Self {
        Self::text(hex::encode(bytes))
    }

    /// A description, or a printed digest.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            value: Some(Value::Text(text.into())),
            ..Self::default()
        }
    }

    /// A size or an offset.
    pub fn number(number: u64) -> Self {
        Self {
            value: Some(Value::Number(number)),
            ..Self::default()
        }
    }
}
