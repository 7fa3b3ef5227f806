use understudy::ByteOrder;
use understudy::bitfield::{self, Case, Load};

use super::{Bug, NONE, planted};

const NAMES: &[&str] = &[
    NONE,
    "always-little-endian",
    "big-endian-shift-from-type",
    "sign-from-program",
    "width-from-program",
    "width-in-six-bits",
    "offset-in-eight-bits",
    "offset-in-sixteen-bits",
    "aligned-within-parent",
    "no-eight-byte-load",
    "no-bounds-check",
    "bounds-off-by-one",
];

fn load(bug: &str, case: &Case) -> Option<Load> {
    let (field, program) = (case.field(), case.program_field());
    let width = match bug {
        "width-from-program" => program.bit_width,
        "width-in-six-bits" => field.bit_width % 64,
        _ => field.bit_width,
    };
    let first_bit = match bug {
        "offset-in-eight-bits" => field.bit_offset % 256,
        "offset-in-sixteen-bits" => field.bit_offset % 65_536,
        _ => field.bit_offset,
    };
    let base = if bug == "aligned-within-parent" {
        field.parent_offset
    } else {
        0
    };
    let sizes = [1, 2, 4, 8]
        .into_iter()
        .filter(|size| *size < 8 || bug != "no-eight-byte-load");
    let mut loads = sizes.map(|size| (base + (first_bit / 8 - base) / size * size, size));
    let (byte_offset, byte_size) =
        loads.find(|(offset, size)| first_bit + width <= 8 * (offset + size))?;
    let before = first_bit - 8 * byte_offset;
    let left_shift = match (field.byte_order, bug) {
        (ByteOrder::Little, _) | (_, "always-little-endian") => 64 - before - width,
        (_, "big-endian-shift-from-type") => {
            64 - 8 * field.type_size.min(8).max(byte_size) + before
        }
        _ => 64 - 8 * byte_size + before,
    };
    let signed = if bug == "sign-from-program" {
        program.signed
    } else {
        field.signed
    };
    let fits = byte_offset + byte_size + i64::from(bug == "bounds-off-by-one") <= field.struct_size;
    (fits || bug == "no-bounds-check").then_some(Load {
        byte_offset,
        byte_size,
        left_shift,
        right_shift: 64 - width,
        signed,
    })
}

pub fn bugs() -> Vec<Bug> {
    planted(NAMES, |bug| {
        bitfield::subject(bug, move |case| load(bug, case))
    })
}
