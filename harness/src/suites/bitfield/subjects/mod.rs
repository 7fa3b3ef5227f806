//! The real loaders.

mod aya;
mod cilium_ebpf;
mod libbpf;

use understudy_model::ByteOrder;
use understudy_model::bitfield::{Case, algorithms, oracle};

use super::{Bitfield, program_object};
use crate::engine::{Adapter, Driver, Evidence, Launch, Subject};
use crate::setup::Builtin;

pub static ALL: &[Builtin<Bitfield>] = &[libbpf::BUILTIN, aya::BUILTIN, cilium_ebpf::BUILTIN];

fn loader(launch: Launch, encode: fn(&Case, &mut Vec<u8>)) -> Subject<Bitfield> {
    Subject::driven(
        "",
        Driver::Adapter(Adapter {
            launch,
            encode,
            buffers: true,
        }),
    )
}

/// A request of the adapters: some little-endian words, the lengths of two blobs, and the blobs.
fn frame(words: &[u32], blobs: [&[u8]; 2], out: &mut Vec<u8>) {
    for word in words
        .iter()
        .copied()
        .chain(blobs.map(|blob| blob.len() as u32))
    {
        out.extend_from_slice(&word.to_le_bytes());
    }
    blobs
        .into_iter()
        .for_each(|blob| out.extend_from_slice(blob));
}

fn object_and_target(case: &Case, out: &mut Vec<u8>) {
    frame(&[], [&program_object(case), &case.target_btf()], out);
}

fn foreign_byte_order(case: &Case) -> Option<&'static str> {
    let host = if cfg!(target_endian = "little") {
        ByteOrder::Little
    } else {
        ByteOrder::Big
    };
    (case.field().byte_order != host)
        .then_some("it computes shifts for the byte order of the host alone")
}

/// Whether a load is one that a loader would pick if it only forgot where the struct ends: it
/// starts at or before the field, and is no larger than doubling the declared size makes it.
fn is_plain_unit(seen: &Evidence<Bitfield>) -> bool {
    let field = seen.case.field();
    let largest = algorithms::doubling(field).map_or(field.type_size, |load| load.byte_size);
    seen.answer.is_some_and(|load| {
        load.byte_size <= largest && oracle::window(load).contains(&oracle::bytes(field).start)
    })
}

/// The defects of every loader that starts from the declared type's size.
fn with_declared_size_defects(subject: Subject<Bitfield>) -> Subject<Bitfield> {
    subject
        .known_defect(
            "unit-past-end",
            "over-read",
            "it starts from the declared type's size, although a smaller load would stay inside a packed struct",
            |seen| seen.cause == oracle::AVOIDABLE && is_plain_unit(seen),
        )
        .known_defect(
            "no-size-check",
            "over-read",
            "it never compares the load with the struct's size, so it reads past the end where it should refuse",
            |seen| seen.cause == oracle::UNAVOIDABLE && is_plain_unit(seen),
        )
        .known_defect("int128-unit", "too-wide", "it takes the 16 bytes of __int128 for the size of the load", |seen| {
            seen.case.field().type_size == 16 && seen.answer.is_some_and(|load| load.byte_size == 16)
        })
}
