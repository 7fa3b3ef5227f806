//! The real loaders.

mod aya;
mod cilium_ebpf;
mod libbpf;

use understudy_model::ByteOrder;
use understudy_model::bitfield::{Case, Field, Load, oracle};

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

/// The loads that a loader gives for a field, as released and with any of its defects fixed.
type Prediction = fn(&Field) -> Vec<Load>;

/// The answer, if all five of its numbers are those of a predicted load.
fn predicted_load<'a>(seen: &Evidence<'a, Bitfield>, predict: Prediction) -> Option<&'a Load> {
    seen.answer
        .filter(|load| predict(seen.case.field()).contains(load))
}

/// The defects of every loader that starts from the declared type's size.
fn with_declared_size_defects(
    subject: Subject<Bitfield>,
    predict: Prediction,
) -> Subject<Bitfield> {
    let is_readable =
        |seen: &Evidence<Bitfield>| oracle::correct_window(seen.case.field()).is_some();
    subject
        .known_defect(
            "unit-past-end",
            "over-read",
            "it starts from the declared type's size, although a smaller load would stay inside a packed struct",
            move |seen| is_readable(seen) && predicted_load(seen, predict).is_some(),
        )
        .known_defect(
            "no-size-check",
            "over-read",
            "it never compares the load with the struct's size, so it reads past the end where it should refuse",
            move |seen| !is_readable(seen) && predicted_load(seen, predict).is_some(),
        )
        .known_defect(
            "int128-unit",
            "too-wide",
            "it takes the 16 bytes of __int128 for the size of the load",
            move |seen| predicted_load(seen, predict).is_some(),
        )
}
