use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::live::{STEPS_MAX, Step};
use crate::cpu::{Span, Stop};
use crate::notation;

/// The most writes in a patch.
pub const WRITES_MAX: usize = 16;

/// The most bytes in one write.
pub const WRITE_LEN_MAX: usize = 65_536;

/// The most bytes in one store instruction.
const STORE_LEN_MAX: usize = 64;

/// The changes that a patcher makes to memory to redirect a function. In JSON it is an object, or just the list of its
/// writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Patch {
    writes: Vec<Write>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    allocated: Vec<Write>,
    #[serde(
        with = "notation::optional_address",
        skip_serializing_if = "Option::is_none"
    )]
    original: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Step>>,
    /// What it has put in memory of its own that is not executable, such as a pointer for its jump to read.
    #[serde(skip)]
    data: Vec<Write>,
    /// The code and the data of the library that has made it, where that is known.
    #[serde(skip)]
    patchers_code: Vec<Span>,
    #[serde(skip)]
    patchers_data: Vec<Span>,
}

/// Bytes written at one address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Write {
    /// The address of the first byte that is written.
    #[serde(with = "notation::address")]
    pub address: u64,
    /// The bytes that are written, in memory order.
    #[serde(with = "notation::bytes")]
    pub bytes: Vec<u8>,
}

impl Write {
    #[doc(hidden)]
    pub fn new(address: u64, bytes: Vec<u8>) -> Self {
        Self { address, bytes }
    }

    #[doc(hidden)]
    pub fn span(&self) -> Span {
        Span::new(self.address, self.bytes.len() as u64)
    }
}

impl Patch {
    /// Creates a patch that writes `bytes` at `address`. [`Self::and`] adds more writes.
    pub fn new(address: u64, bytes: impl Into<Vec<u8>>) -> Self {
        Self::default().and(address, bytes)
    }

    /// Adds a write of `bytes` at `address`, after the earlier ones.
    #[must_use]
    pub fn and(mut self, address: u64, bytes: impl Into<Vec<u8>>) -> Self {
        self.writes.push(Write {
            address,
            bytes: bytes.into(),
        });
        self
    }

    /// Adds code that the patcher has put in memory that it allocated, such as a relay or a trampoline.
    #[must_use]
    pub fn allocating(mut self, address: u64, bytes: impl Into<Vec<u8>>) -> Self {
        self.allocated.push(Write {
            address,
            bytes: bytes.into(),
        });
        self
    }

    /// Sets the address at which the original function can still be called. Set its lowest bit for Thumb code.
    #[must_use]
    pub fn with_original(self, address: u64) -> Self {
        Self {
            original: Some(address),
            ..self
        }
    }

    /// Creates the answer to a live task from the patcher's steps, in order. The patch's writes are the net effect of
    /// the stores among them.
    pub fn by_steps(steps: impl IntoIterator<Item = Step>) -> Self {
        let steps = Vec::from_iter(steps);
        let stores = steps.iter().filter_map(|step| {
            if let Step::Store(write) = step {
                Some(write)
            } else {
                None
            }
        });
        let stores = stores.filter(|write| {
            write
                .address
                .checked_add(write.bytes.len() as u64)
                .is_some()
        });
        let writes = flatten(stores.map(|write| (write.span(), &write.bytes[..])));
        let writes = writes
            .into_iter()
            .map(|(span, bytes)| Write {
                address: span.address,
                bytes,
            })
            .collect();
        Self {
            writes,
            steps: Some(steps),
            ..Self::default()
        }
    }

    /// Adds data that it put in memory of its own.
    #[doc(hidden)]
    #[must_use]
    pub fn with_data(self, data: Vec<Write>) -> Self {
        Self { data, ..self }
    }

    #[doc(hidden)]
    pub fn data(&self) -> &[Write] {
        &self.data
    }

    /// Says where the patcher's own code and data are. They are not part of the answer.
    #[doc(hidden)]
    #[must_use]
    pub fn made_in(self, code: Vec<Span>, data: Vec<Span>) -> Self {
        Self {
            patchers_code: code,
            patchers_data: data,
            ..self
        }
    }

    /// Whether a call has stopped for want of the patcher's own code or data.
    #[doc(hidden)]
    pub fn needs_patcher(&self, stop: Stop) -> bool {
        match stop {
            Stop::Left(address) => self.patchers_code.iter().any(|span| span.contains(address)),
            Stop::BadAccess(page) => self.patchers_data.iter().any(|span| span.contains(page)),
            _ => false,
        }
    }

    /// Returns the writes to existing memory, in order.
    pub fn writes(&self) -> &[Write] {
        &self.writes
    }

    /// Returns the code that was added with [`Self::allocating`].
    pub fn allocated(&self) -> &[Write] {
        &self.allocated
    }

    /// Returns the address at which the original function can be called, if the patcher keeps it.
    pub fn original(&self) -> Option<u64> {
        self.original
    }

    /// Returns the patcher's steps, or `None` if it has not reported them with [`Self::by_steps`].
    pub fn steps(&self) -> Option<&[Step]> {
        self.steps.as_deref()
    }
}

/// Later layers lie on top.
pub(super) fn flatten<'a>(
    layers: impl Iterator<Item = (Span, &'a [u8])> + Clone,
) -> Vec<(Span, Vec<u8>)> {
    let fill = |stretch: Span| {
        let mut contents = vec![0; stretch.len as usize];
        for (span, bytes) in layers.clone().filter(|(span, _)| stretch.covers(*span)) {
            contents[(span.address - stretch.address) as usize..][..bytes.len()]
                .copy_from_slice(bytes);
        }
        (stretch, contents)
    };
    Span::merged(layers.clone().map(|(span, _)| span))
        .into_iter()
        .map(fill)
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Fields {
    writes: Vec<Write>,
    allocated: Vec<Write>,
    #[serde(with = "notation::optional_address")]
    original: Option<u64>,
    steps: Option<Vec<Step>>,
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Fields;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of writes, or an object with `writes` or `steps`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Fields, A::Error> {
        Ok(Fields {
            writes: Deserialize::deserialize(SeqAccessDeserializer::new(list))?,
            ..Fields::default()
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Fields, A::Error> {
        Fields::deserialize(MapAccessDeserializer::new(map))
    }
}

impl<'de> Deserialize<'de> for Patch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Fields {
            writes,
            allocated,
            original,
            steps,
        } = deserializer.deserialize_any(EitherForm)?;
        if let Some(steps) = &steps {
            let is_long = |step: &Step| matches!(step, Step::Store(write) if write.bytes.len() > STORE_LEN_MAX);
            if steps.len() > STEPS_MAX {
                return Err(D::Error::custom(format!(
                    "a patch may have at most {STEPS_MAX} steps"
                )));
            } else if let Some(index) = steps.iter().position(is_long) {
                return Err(D::Error::custom(format!(
                    "step {} stores more than {STORE_LEN_MAX} bytes",
                    index + 1
                )));
            } else if !writes.is_empty() && writes != Self::by_steps(steps.clone()).writes {
                return Err(D::Error::custom(
                    "`writes` is not what the stores in `steps` come to; leave it out",
                ));
            }
        }
        let patch = Self {
            allocated,
            original,
            ..steps.map_or(
                Self {
                    writes,
                    ..Self::default()
                },
                Self::by_steps,
            )
        };
        let is_large = |list: &[Write]| {
            list.len() > WRITES_MAX || list.iter().any(|write| write.bytes.len() > WRITE_LEN_MAX)
        };
        if is_large(&patch.writes) || is_large(&patch.allocated) {
            return Err(D::Error::custom(format!(
                "a patch may have at most {WRITES_MAX} writes of at most {WRITE_LEN_MAX} bytes"
            )));
        }
        Ok(patch)
    }
}
