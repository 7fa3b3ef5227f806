//! How addresses and bytes are written in JSON, for use with `#[serde(with = "…")]`.

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

fn without_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Written as a `0x` string, because many JSON readers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub u64);

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AddressVisitor).map(Self)
    }
}

struct AddressVisitor;

impl Visitor<'_> for AddressVisitor {
    type Value = u64;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a number, or hex digits after 0x in a string")
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<u64, E> {
        Ok(value)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<u64, E> {
        let digits = without_prefix(text.trim()).ok_or_else(|| {
            E::custom(format!(
                "{text:.40?} could be hex or decimal: start hex with 0x"
            ))
        })?;
        u64::from_str_radix(digits, 16).map_err(|_| {
            E::custom(format!(
                "{text:.40?} is not a hex number of at most 64 bits"
            ))
        })
    }
}

/// An address.
pub mod address {
    use super::*;

    /// Writes `"0x…"`.
    pub fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        Address(*value).serialize(serializer)
    }

    /// Reads `"0x…"` in either case, or a JSON number.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        Ok(Address::deserialize(deserializer)?.0)
    }
}

/// A list of [`address`]es.
pub mod addresses {
    use super::*;

    /// Writes `["0x…"]`.
    pub fn serialize<S: Serializer>(values: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(values.iter().copied().map(Address))
    }

    /// Reads a list of addresses.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u64>, D::Error> {
        Ok(Vec::<Address>::deserialize(deserializer)?
            .into_iter()
            .map(|address| address.0)
            .collect())
    }
}

/// An [`address`] or `null`.
pub mod optional_address {
    use super::*;

    /// Writes `"0x…"` or `null`.
    pub fn serialize<S: Serializer>(value: &Option<u64>, serializer: S) -> Result<S::Ok, S::Error> {
        value.map(Address).serialize(serializer)
    }

    /// Reads an address or `null`.
    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<u64>, D::Error> {
        Ok(Option::<Address>::deserialize(deserializer)?.map(|address| address.0))
    }
}

/// Bytes in memory order.
pub mod bytes {
    use super::*;

    /// Writes lower-case hex.
    pub fn serialize<S: Serializer>(value: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hex::encode(value))
    }

    /// Reads what [`parse`] does.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }

    /// Reads hex in either case, with white space or commas between bytes, and `0x` before one.
    pub fn parse(text: &str) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        for group in text.split(|c: char| c.is_whitespace() || c == ',') {
            let digits = match without_prefix(group) {
                Some(byte) if byte.len() == 2 => byte,
                Some(_) => {
                    return Err(format!(
                        "`{group:.40}` is a number, whose byte order is unclear: write hex bytes in memory order, without 0x"
                    ));
                }
                None => group,
            };
            if let Some(stray) = digits.chars().find(|c| !c.is_ascii_hexdigit()) {
                return Err(format!("{stray:?} is not a hex digit"));
            }
            bytes.extend(
                hex::decode(digits)
                    .map_err(|_| format!("`{group:.40}` has an odd number of hex digits"))?,
            );
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_read_as_people_type_them() {
        for text in ["e90aff", "E9 0A FF", " e9\r\n0aff\t", "0xe9, 0x0a, 0XFF"] {
            assert_eq!(bytes::parse(text), Ok(vec![0xe9, 0x0a, 0xff]), "{text:?}");
        }
    }

    #[test]
    fn unclear_bytes_are_refused() {
        for (text, cause) in [
            ("e90", "odd"),
            ("e 9", "odd"),
            ("e9zz", "'z'"),
            ("0xd503245f", "byte order"),
        ] {
            assert!(bytes::parse(text).unwrap_err().contains(cause), "{text:?}");
        }
    }

    #[test]
    fn addresses_need_a_clear_base() {
        let read = |json| {
            serde_json::from_str::<Address>(json)
                .map(|address| address.0)
                .ok()
        };
        assert_eq!(read(r#"" 0XAb ""#), Some(0xab));
        assert_eq!(read("4096"), Some(4096));
        assert_eq!(read(r#""1000""#), None);
        assert_eq!(read(r#""0x10000000000000000""#), None);
    }
}
