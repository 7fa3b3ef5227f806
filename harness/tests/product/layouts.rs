//! The layout model, the oracle's numbering of bits and the BTF reader, against real compilers.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use object::{Object, ObjectSection, ObjectSymbol};
use understudy::ByteOrder;
use understudy::bitfield::{Bitfield, Case, Field};
use understudy::internal::{cases, find_program, run};
use understudy_model::bitfield::btf::Btf;
use understudy_model::bitfield::oracle;

use crate::sandbox::Sandbox;

/// Every name that a layout puts at file scope.
const FILE_SCOPE: [&str; 7] = ["s", "inner", "part", "e", "e_limit", "base_t", "fixed_t"];

fn sample(order: ByteOrder) -> Vec<Case> {
    let all = || cases::<Bitfield>(2, Some(8000)).filter(|case| case.field().byte_order == order);
    // The enumerated cases come first, and the random ones last.
    all().step_by(6).chain(all().skip(3000)).collect()
}

/// One variable for each case, with every bit of its field set.
fn compile(compiler: &str, package: &str, options: &[&str], cases: &[Case]) -> Vec<u8> {
    let mut source = String::new();
    for (index, case) in cases.iter().enumerate() {
        for name in FILE_SCOPE {
            writeln!(source, "#undef {name}\n#define {name} {name}_{index}").unwrap();
        }
        let lines = case.target().source().lines;
        let root = if lines.iter().any(|line| line == "union s {") {
            "union"
        } else {
            "struct"
        };
        let field = case.target().designator();
        writeln!(
            source,
            "{}\n{root} s ones_{index} = {{ {field} = -1 }};",
            lines.join("\n")
        )
        .unwrap();
    }
    let sandbox = Sandbox::new();
    sandbox.write("layouts.c", source);
    run(Command::new(find_program(compiler, package).unwrap())
        .args(options)
        .args(["-w", "-c", "layouts.c"])
        .current_dir(sandbox.path("")))
    .unwrap();
    fs::read(sandbox.path("layouts.o")).unwrap()
}

fn assert_same_bytes(object: &[u8], cases: &[Case]) {
    let object = object::File::parse(object).unwrap();
    let mut compared = 0;
    for symbol in object.symbols() {
        let Some(index) = symbol.name().unwrap().strip_prefix("ones_") else {
            continue;
        };
        let case = &cases[index.parse::<usize>().unwrap()];
        let field = case.field();
        let mut expected = vec![0; field.struct_size as usize];
        for bit in oracle::bits(field) {
            expected[bit as usize / 8] |= 1 << oracle::bit_in_byte(field.byte_order, bit);
        }
        let section = object
            .section_by_index(symbol.section_index().unwrap())
            .unwrap();
        let compiled = section
            .data_range(symbol.address(), symbol.size())
            .unwrap()
            .unwrap();
        let source = case.target().source().lines.join("\n");
        // An ordinary _Bool holds 1, not all ones.
        if field.is_bitfield || !source.contains("_Bool") {
            assert_eq!(compiled, expected, "\n{source}");
        }
        compared += 1;
    }
    assert_eq!(compared, cases.len());
}

#[test]
fn gcc_puts_fields_where_the_model_does() {
    let cases = sample(ByteOrder::Little);
    assert_same_bytes(&compile("gcc", "gcc", &[], &cases), &cases);
}

#[test]
fn clang_does_in_both_byte_orders_and_its_btf_reads_back() {
    for (order, target) in [
        (ByteOrder::Little, "--target=bpfel"),
        (ByteOrder::Big, "--target=bpfeb"),
    ] {
        let cases = sample(order);
        let bytes = compile("clang", "clang-19", &[target, "-g"], &cases);
        assert_same_bytes(&bytes, &cases);

        let object = object::File::parse(&*bytes).unwrap();
        let btf = Btf::parse(
            object.section_by_name(".BTF").unwrap().data().unwrap(),
            None,
        )
        .unwrap();
        let facts = |field: &Field| {
            (
                field.struct_size,
                field.type_size,
                field.bit_offset,
                field.bit_width,
                field.signed,
            )
        };
        let found: BTreeSet<_> = btf
            .bitfields()
            .unwrap()
            .iter()
            .map(|case| (case.location(), facts(case.field())))
            .collect();
        let direct = cases
            .iter()
            .enumerate()
            .filter(|(_, case)| case.location() == "s.f" && case.field().is_bitfield);
        assert!(direct.clone().count() > 500);
        for (index, case) in direct {
            assert!(
                found.contains(&(format!("s_{index}.f"), facts(case.field()))),
                "{case:#?}"
            );
        }
    }
}

#[test]
fn the_enumeration_has_every_packed_placement() {
    let plain = cases::<Bitfield>(0, None)
        .filter(|case| case.location() == "s.f" && case.field().byte_order == ByteOrder::Big);
    let seen: BTreeSet<_> = plain
        .map(|case| *case.field())
        .map(|field| {
            (
                field.type_size,
                field.bit_offset,
                field.bit_width,
                field.struct_size - oracle::bytes(&field).end,
            )
        })
        .collect();
    for size in [1, 2, 4, 8] {
        for (offset, width, tail) in (0..64).flat_map(|offset| {
            (1..=8 * size).flat_map(move |width| (0..8).map(move |tail| (offset, width, tail)))
        }) {
            assert!(
                seen.contains(&(size, offset, width, tail)),
                "{size} bytes, {width} bits at {offset}, tail {tail}"
            );
        }
    }
}
