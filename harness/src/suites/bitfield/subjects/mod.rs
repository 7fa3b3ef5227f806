//! The real loaders.

mod aya;
mod cilium_ebpf;
mod libbpf;
mod object_defects;

use understudy_model::ByteOrder;
use understudy_model::bitfield::{Case, Field, Load, oracle};

use super::objects::{ObjectCase, Objects};
use super::{Bitfield, Patch, program_object};
use crate::engine::{Adapter, Driver, Evidence, Launch, Subject, Suite, decode};
use crate::setup::Builtin;

pub static ALL: &[Builtin<Bitfield>] = &[libbpf::BUILTIN, aya::BUILTIN, cilium_ebpf::BUILTIN];

/// The first word of a request to an adapter.
const FIELD_REQUEST: u32 = 0;
const OBJECT_REQUEST: u32 = 1;

fn adapter<S: Suite>(launch: &Launch, encode: fn(&S::Case, &mut Vec<u8>)) -> Subject<S> {
    let adapter = Adapter {
        launch: launch.clone(),
        encode,
        decode,
        buffers: true,
    };
    Subject::driven("", Driver::Adapter(adapter))
}

/// The two sides of a loader that computes shifts for the byte order of its host.
fn adapters_for_host(
    launch: &Launch,
    encode: fn(&Case, &mut Vec<u8>),
) -> (Subject<Bitfield>, Subject<Objects>) {
    let fields = Subject {
        out_of_scope: |case: &Case| foreign_byte_order(case.field().byte_order),
        ..adapter(launch, encode)
    };
    let objects = Subject {
        out_of_scope: |case: &ObjectCase| foreign_byte_order(case.byte_order()),
        ..adapter(launch, whole_object)
    };
    (fields, objects)
}

fn push_words(words: &[u32], out: &mut Vec<u8>) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn push_blob(blob: &[u8], out: &mut Vec<u8>) {
    push_words(&[blob.len() as u32], out);
    out.extend_from_slice(blob);
}

fn object_and_target(case: &Case, out: &mut Vec<u8>) {
    push_words(&[FIELD_REQUEST], out);
    push_blob(&program_object(case), out);
    push_blob(&case.target_btf(), out);
}

fn whole_object(case: &ObjectCase, out: &mut Vec<u8>) {
    let job = case.job();
    let mut paths = Vec::new();
    for path in &job.target_files {
        paths.extend(path.as_os_str().as_encoded_bytes());
        paths.push(0);
    }
    let mut sites = Vec::new();
    let mut functions = Vec::new();
    for site in &job.relocations {
        let Patch {
            opcode,
            offset,
            constant,
            ..
        } = site.instruction;
        let place = [site.section_index, site.section_offset, site.index];
        let record = [site.type_id, site.access_offset, site.kind];
        let instruction = [
            opcode.into(),
            offset as u32,
            constant as u32,
            (constant >> 32) as u32,
        ];
        push_words(&[&place[..], &record, &instruction].concat(), &mut sites);
        functions.extend(site.function.as_bytes());
        functions.push(0);
    }
    push_words(&[OBJECT_REQUEST], out);
    for blob in [&job.object, &job.target_btf, &paths, &sites, &functions] {
        push_blob(blob, out);
    }
}

fn foreign_byte_order(order: ByteOrder) -> Option<&'static str> {
    let host = if cfg!(target_endian = "little") {
        ByteOrder::Little
    } else {
        ByteOrder::Big
    };
    if order == host {
        None
    } else {
        Some("it computes shifts for the byte order of the host alone")
    }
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
