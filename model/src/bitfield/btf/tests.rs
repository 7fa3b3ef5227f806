use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::ByteOrder;
use crate::bitfield::Field;

/// BTF whose type 1 is `unsigned int`.
fn btf(more: impl FnOnce(&mut Encoder)) -> Vec<u8> {
    let mut encoder = Encoder::new(ByteOrder::Little);
    encoder.entry("unsigned int", &[kind::INT << 24, 4, 32]);
    more(&mut encoder);
    encoder.into_bytes()
}

/// Members are a name, a type, a bit offset and a width.
fn record(encoder: &mut Encoder, name: &str, size: u32, members: &[(&str, u32, u32, u32)]) {
    encoder.entry(
        name,
        &[KIND_FLAG | kind::STRUCT << 24 | members.len() as u32, size],
    );
    for (name, ty, offset, width) in members {
        encoder.entry(name, &[*ty, width << 24 | offset]);
    }
}

fn scan(bytes: &[u8]) -> Result<Vec<(String, Field)>, Error> {
    Ok(Btf::parse(bytes, None)?
        .bitfields()?
        .iter()
        .map(|case| (case.location(), *case.field()))
        .collect())
}

fn sample() -> Vec<u8> {
    btf(|encoder| {
        record(encoder, "", 4, &[("shared", 1, 3, 5), ("", 1, 8, 2)]); // 2
        encoder.entry("", &[kind::ARRAY << 24, 0, 2, 1, 3]); // 3
        record(encoder, "outer", 20, &[("", 2, 32, 0), ("items", 3, 64, 0)]); // 4
        record(encoder, "", 4, &[("own", 1, 0, 1)]); // 5
        encoder.entry("alias_t", &[kind::TYPEDEF << 24, 5]); // 6
        record(
            encoder,
            "user",
            24,
            &[("by_tag", 4, 0, 0), ("by_alias", 6, 160, 0)],
        ); // 7
        record(encoder, "", 4, &[("orphan", 1, 0, 2)]); // 8
    })
}

#[test]
fn a_field_belongs_to_the_nearest_named_record() {
    let found: Vec<_> = scan(&sample())
        .unwrap()
        .into_iter()
        .map(|(name, field)| (name, field.bit_offset, field.parent_offset))
        .collect();
    let expected = [
        ("outer.shared", 35, 0),
        ("outer.items[0].shared", 67, 8),
        ("alias_t.own", 0, 0),
        ("<anonymous>.orphan", 0, 0),
    ];
    assert_eq!(
        found,
        expected.map(|(name, offset, parent)| (name.to_owned(), offset, parent))
    );
}

#[test]
fn the_older_encoding_of_bitfields_is_understood() {
    let bytes = btf(|encoder| {
        encoder.entry("unsigned int", &[kind::INT << 24, 4, 2 << 16 | 5]);
        encoder.entry("old", &[kind::STRUCT << 24 | 2, 8]);
        encoder.entry("plain", &[1, 0]);
        encoder.entry("bits", &[2, 32]);
    });
    assert_eq!(
        scan(&bytes).unwrap(),
        [(
            "old.bits".to_owned(),
            Field::new(ByteOrder::Little, 8, 4, 34, 5)
        )]
    );
}

#[test]
fn cycles_are_refused() {
    assert_eq!(
        scan(&btf(|encoder| encoder.entry("t", &[kind::TYPEDEF << 24, 2]))),
        Err(Error::Cyclic(2))
    );
    assert_eq!(
        scan(&btf(|encoder| record(encoder, "s", 4, &[("me", 2, 0, 0)]))),
        Err(Error::Cyclic(2))
    );
}

#[test]
fn nesting_is_limited_in_either_order_of_declaration() {
    let too_deep = Err(Error::Limit(NESTING_MAX.into(), "levels of nesting"));
    let chain = |len: u32| {
        btf(|encoder| {
            (1..=len).for_each(|of| encoder.entry("t", &[kind::TYPEDEF << 24, of]));
            record(encoder, "s", 4, &[("f", len + 1, 0, 1)]);
        })
    };
    assert_eq!(scan(&chain(u32::from(NESTING_MAX) - 1)).unwrap().len(), 1);
    assert_eq!(scan(&chain(NESTING_MAX.into())), too_deep);
    let forward = btf(|encoder| {
        (3..100_000)
            .chain([1])
            .for_each(|of| encoder.entry("t", &[kind::TYPEDEF << 24, of]))
    });
    assert_eq!(scan(&forward), too_deep);
}

#[test]
fn sharing_that_multiplies_fields_is_refused_without_visiting_them() {
    let bytes = btf(|encoder| {
        record(encoder, "", 4, &[("f", 1, 0, 1)]);
        (2..100).for_each(|of| record(encoder, "", 4, &[("a", of, 0, 0), ("b", of, 0, 0)]));
    });
    assert_eq!(scan(&bytes), Err(Error::Limit(FIELDS_MAX, "bitfields")));
}

#[test]
fn so_is_sharing_that_multiplies_long_names() {
    let name = "n".repeat(NAME_MAX);
    let bytes = btf(|encoder| {
        record(encoder, "", 4, &[("f", 1, 0, 1)]);
        (2..20).for_each(|of| record(encoder, "", 4, &[(&name, of, 0, 0), (&name, of, 0, 0)]));
    });
    assert_eq!(
        scan(&bytes),
        Err(Error::Limit(256, "MiB of types around its bitfields"))
    );
}

#[test]
fn impossible_fields_are_named() {
    let error = |member| {
        scan(&btf(|encoder| record(encoder, "s", 4, &[member])))
            .unwrap_err()
            .to_string()
    };
    assert!(error(("f", 1, 30, 5)).contains("`s.f` lies outside its 4-byte struct"));
    assert!(error(("f", 1, 0, 33)).contains("`s.f` has 33 bits"));
    assert!(error(("f", 9, 0, 3)).contains("type 9 is used but does not exist"));
    assert!(error(("f", 0, 0, 3)).contains("not an integer"));
}

#[test]
fn split_btf_needs_its_own_base() {
    let base = btf(|_| {});
    let name = "\0unsigned int\0".len() as u32;
    let types = [
        name,
        KIND_FLAG | kind::STRUCT << 24 | 1,
        4,
        name + 4,
        1,
        3 << 24,
    ];
    let split = [
        ByteOrder::Little.words(&[0x1_eb9f, 24, 0, 24, 24, 9]),
        ByteOrder::Little.words(&types),
        b"mod\0bits\0".to_vec(),
    ]
    .concat();
    assert_eq!(scan(&split), Err(Error::NeedsBase));

    let base = Btf::parse(&base, None).unwrap();
    assert_eq!(
        Btf::parse(&split, Some(&base))
            .unwrap()
            .bitfields()
            .unwrap()[0]
            .location(),
        "mod.bits"
    );

    let other = btf(|encoder| encoder.entry("another_type", &[kind::TYPEDEF << 24, 1]));
    let other = Btf::parse(&other, None).unwrap();
    assert!(matches!(
        Btf::parse(&split, Some(&other)),
        Err(Error::WrongBase(_))
    ));
}

#[test]
fn every_truncation_is_an_error() {
    let bytes = sample();
    for len in 0..bytes.len() {
        assert!(
            matches!(
                scan(&bytes[..len]),
                Err(Error::Foreign | Error::Truncated(_))
            ),
            "{len} bytes"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_btf_is_refused_or_gives_sound_cases(damage in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..20_u8, any::<u8>()]), 1..5)) {
        let mut bytes = sample();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        for case in Btf::parse(&bytes, None).and_then(|btf| btf.bitfields()).unwrap_or_default() {
            let field = case.field();
            prop_assert!(field.bit_offset + field.bit_width <= field.struct_size * 8);
            prop_assert!(!case.target().source().lines.is_empty());
        }
    }
}
