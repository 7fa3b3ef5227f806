//! A BPF loader's choice of load, and the test that checks it: `cargo test --example loader`.

use understudy::ByteOrder;
use understudy::bitfield::{self, Field, Load};

/// The code under test.
fn choose_load(field: &Field) -> Option<Load> {
    let end = field.bit_offset + field.bit_width;
    let start_of = |size: i64| field.bit_offset / (8 * size) * size;
    let byte_size = [1, 2, 4, 8]
        .into_iter()
        .find(|size| end <= 8 * (start_of(*size) + size))?;
    let byte_offset = start_of(byte_size);
    let left_shift = match field.byte_order {
        ByteOrder::Little => 64 + 8 * byte_offset - end,
        ByteOrder::Big => 64 + field.bit_offset - 8 * (byte_offset + byte_size),
    };
    let load = Load {
        byte_offset,
        byte_size,
        left_shift,
        right_shift: 64 - field.bit_width,
        signed: field.signed,
    };
    // Leave this condition out to see a finding.
    (byte_offset + byte_size <= field.struct_size).then_some(load)
}

#[test]
fn reads_every_bitfield() {
    bitfield::subject("my-loader", |case| choose_load(case.field()))
        .check()
        .assert_clean();
}

fn main() -> Result<(), understudy::Error> {
    print!(
        "{}",
        bitfield::subject("my-loader", |case| choose_load(case.field()))
            .check()
            .run()?
    );
    Ok(())
}
