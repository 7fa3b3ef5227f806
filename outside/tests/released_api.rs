//! The public API of understudy 0.1.0. If this does not compile, a program written for that
//! release may not either.
//!
//! `tools/released_api.py` writes this file at each release. Do not edit it.
#![allow(warnings, clippy::all)]

trait Is<T> {
    fn itself(self) -> T;
}

impl<T> Is<T> for T {
    fn itself(self) -> T {
        self
    }
}

/// Takes a `T`, and nothing that merely coerces to one.
fn exactly<T>(value: impl Is<T>) -> T {
    value.itself()
}

// understudy::ByteOrder
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::ByteOrder) { if let understudy::ByteOrder::Little = value { let _: understudy::ByteOrder = understudy::ByteOrder::Little; } } }
    { fn variant(value: understudy::ByteOrder) { if let understudy::ByteOrder::Big = value { let _: understudy::ByteOrder = understudy::ByteOrder::Big; } } }
    { fn exhaustive(value: understudy::ByteOrder) { match value { understudy::ByteOrder::Little => {} understudy::ByteOrder::Big => {} } } }
    { const _: () = assert!(understudy::ByteOrder::Little as i128 == 0); }
    { const _: () = assert!(understudy::ByteOrder::Big as i128 == 1); }
    { fn number(a0: understudy::ByteOrder, a1: &[u8]) -> u64 { exactly(<understudy::ByteOrder>::number(a0, a1)) } }
    { fn word(a0: understudy::ByteOrder, a1: u32) -> [u8; 4] { exactly(<understudy::ByteOrder>::word(a0, a1)) } }
    { fn words(a0: understudy::ByteOrder, a1: &[u32]) -> std::vec::Vec<u8> { exactly(<understudy::ByteOrder>::words(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::ByteOrder>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::ByteOrder>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::ByteOrder>() } }
};

// understudy::Check
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Check<understudy::bitfield::Bitfield>) {  } }
    { fn exists(_: understudy::Check<understudy::cgroup::Cgroups>) {  } }
    { fn exists(_: understudy::Check<understudy::frames::Frames>) {  } }
    { fn exists(_: understudy::Check<understudy::gds::Gds>) {  } }
    { fn exists(_: understudy::Check<understudy::patch::Patching>) {  } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::bitfield::Bitfield>>) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::new(a0)) } }
    { fn seed(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: u64) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::seed(a0, a1)) } }
    { fn cases(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: u64) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::cases(a0, a1)) } }
    { fn jobs(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: usize) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::jobs(a0, a1)) } }
    { fn timeout(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: std::time::Duration) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::timeout(a0, a1)) } }
    { fn baseline(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::baseline(a0, a1)) } }
    { fn corpus(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::corpus(a0, a1)) } }
    { fn save(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::save(a0, a1)) } }
    { fn run(a0: understudy::Check<understudy::bitfield::Bitfield>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::run(a0)) } }
    { fn fuzz(a0: understudy::Check<understudy::bitfield::Bitfield>, a1: std::time::Duration, a2: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::fuzz(a0, a1, a2)) } }
    { fn assert_clean(a0: understudy::Check<understudy::bitfield::Bitfield>) { exactly(<understudy::Check<understudy::bitfield::Bitfield>>::assert_clean(a0)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::cgroup::Cgroups>>) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::new(a0)) } }
    { fn seed(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: u64) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::seed(a0, a1)) } }
    { fn cases(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: u64) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::cases(a0, a1)) } }
    { fn jobs(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: usize) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::jobs(a0, a1)) } }
    { fn timeout(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: std::time::Duration) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::timeout(a0, a1)) } }
    { fn baseline(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::baseline(a0, a1)) } }
    { fn corpus(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::corpus(a0, a1)) } }
    { fn save(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::save(a0, a1)) } }
    { fn run(a0: understudy::Check<understudy::cgroup::Cgroups>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::run(a0)) } }
    { fn fuzz(a0: understudy::Check<understudy::cgroup::Cgroups>, a1: std::time::Duration, a2: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::fuzz(a0, a1, a2)) } }
    { fn assert_clean(a0: understudy::Check<understudy::cgroup::Cgroups>) { exactly(<understudy::Check<understudy::cgroup::Cgroups>>::assert_clean(a0)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::frames::Frames>>) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::new(a0)) } }
    { fn seed(a0: understudy::Check<understudy::frames::Frames>, a1: u64) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::seed(a0, a1)) } }
    { fn cases(a0: understudy::Check<understudy::frames::Frames>, a1: u64) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::cases(a0, a1)) } }
    { fn jobs(a0: understudy::Check<understudy::frames::Frames>, a1: usize) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::jobs(a0, a1)) } }
    { fn timeout(a0: understudy::Check<understudy::frames::Frames>, a1: std::time::Duration) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::timeout(a0, a1)) } }
    { fn baseline(a0: understudy::Check<understudy::frames::Frames>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::baseline(a0, a1)) } }
    { fn corpus(a0: understudy::Check<understudy::frames::Frames>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::corpus(a0, a1)) } }
    { fn save(a0: understudy::Check<understudy::frames::Frames>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Check<understudy::frames::Frames>>::save(a0, a1)) } }
    { fn run(a0: understudy::Check<understudy::frames::Frames>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::frames::Frames>>::run(a0)) } }
    { fn fuzz(a0: understudy::Check<understudy::frames::Frames>, a1: std::time::Duration, a2: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::frames::Frames>>::fuzz(a0, a1, a2)) } }
    { fn assert_clean(a0: understudy::Check<understudy::frames::Frames>) { exactly(<understudy::Check<understudy::frames::Frames>>::assert_clean(a0)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::gds::Gds>>) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::new(a0)) } }
    { fn seed(a0: understudy::Check<understudy::gds::Gds>, a1: u64) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::seed(a0, a1)) } }
    { fn cases(a0: understudy::Check<understudy::gds::Gds>, a1: u64) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::cases(a0, a1)) } }
    { fn jobs(a0: understudy::Check<understudy::gds::Gds>, a1: usize) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::jobs(a0, a1)) } }
    { fn timeout(a0: understudy::Check<understudy::gds::Gds>, a1: std::time::Duration) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::timeout(a0, a1)) } }
    { fn baseline(a0: understudy::Check<understudy::gds::Gds>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::baseline(a0, a1)) } }
    { fn corpus(a0: understudy::Check<understudy::gds::Gds>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::corpus(a0, a1)) } }
    { fn save(a0: understudy::Check<understudy::gds::Gds>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Check<understudy::gds::Gds>>::save(a0, a1)) } }
    { fn run(a0: understudy::Check<understudy::gds::Gds>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::gds::Gds>>::run(a0)) } }
    { fn fuzz(a0: understudy::Check<understudy::gds::Gds>, a1: std::time::Duration, a2: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::gds::Gds>>::fuzz(a0, a1, a2)) } }
    { fn assert_clean(a0: understudy::Check<understudy::gds::Gds>) { exactly(<understudy::Check<understudy::gds::Gds>>::assert_clean(a0)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::patch::Patching>>) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::new(a0)) } }
    { fn seed(a0: understudy::Check<understudy::patch::Patching>, a1: u64) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::seed(a0, a1)) } }
    { fn cases(a0: understudy::Check<understudy::patch::Patching>, a1: u64) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::cases(a0, a1)) } }
    { fn jobs(a0: understudy::Check<understudy::patch::Patching>, a1: usize) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::jobs(a0, a1)) } }
    { fn timeout(a0: understudy::Check<understudy::patch::Patching>, a1: std::time::Duration) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::timeout(a0, a1)) } }
    { fn baseline(a0: understudy::Check<understudy::patch::Patching>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::baseline(a0, a1)) } }
    { fn corpus(a0: understudy::Check<understudy::patch::Patching>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::corpus(a0, a1)) } }
    { fn save(a0: understudy::Check<understudy::patch::Patching>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Check<understudy::patch::Patching>>::save(a0, a1)) } }
    { fn run(a0: understudy::Check<understudy::patch::Patching>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::patch::Patching>>::run(a0)) } }
    { fn fuzz(a0: understudy::Check<understudy::patch::Patching>, a1: std::time::Duration, a2: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::Check<understudy::patch::Patching>>::fuzz(a0, a1, a2)) } }
    { fn assert_clean(a0: understudy::Check<understudy::patch::Patching>) { exactly(<understudy::Check<understudy::patch::Patching>>::assert_clean(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Check<understudy::bitfield::Bitfield>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Check<understudy::cgroup::Cgroups>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Check<understudy::frames::Frames>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Check<understudy::gds::Gds>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Check<understudy::patch::Patching>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Check<understudy::bitfield::Bitfield>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Check<understudy::cgroup::Cgroups>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Check<understudy::frames::Frames>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Check<understudy::gds::Gds>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Check<understudy::patch::Patching>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Check<understudy::bitfield::Bitfield>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Check<understudy::cgroup::Cgroups>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Check<understudy::frames::Frames>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Check<understudy::gds::Gds>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Check<understudy::patch::Patching>>() } }
};

// understudy::Command
#[rustfmt::skip]
const _: () = {
    { fn exists<W>(_: understudy::Command<W>) {  } }
    { fn world<'this>(a0: &'this mut understudy::Command<understudy::cgroup::Machine>, a1: understudy::cgroup::World) -> &'this mut understudy::Command<understudy::cgroup::Machine> { exactly(<understudy::Command<understudy::cgroup::Machine>>::world(a0, a1)) } }
    { fn cgroupfs<'this>(a0: &'this mut understudy::Command<understudy::cgroup::Machine>, a1: understudy::cgroup::Cgroupfs) -> &'this mut understudy::Command<understudy::cgroup::Machine> { exactly(<understudy::Command<understudy::cgroup::Machine>>::cgroupfs(a0, a1)) } }
    { fn memory<'this>(a0: &'this mut understudy::Command<understudy::cgroup::Machine>, a1: u64) -> &'this mut understudy::Command<understudy::cgroup::Machine> { exactly(<understudy::Command<understudy::cgroup::Machine>>::memory(a0, a1)) } }
    { fn user<'this>(a0: &'this mut understudy::Command<understudy::cgroup::Machine>, a1: u32) -> &'this mut understudy::Command<understudy::cgroup::Machine> { exactly(<understudy::Command<understudy::cgroup::Machine>>::user(a0, a1)) } }
    { fn set_counter<'this>(a0: &'this mut understudy::Command<understudy::cgroup::Machine>, a1: impl std::convert::Into<std::path::PathBuf>, a2: &str, a3: u64) -> &'this mut understudy::Command<understudy::cgroup::Machine> { exactly(<understudy::Command<understudy::cgroup::Machine>>::set_counter(a0, a1, a2, a3)) } }
    { fn oom_kill<'this>(a0: &'this mut understudy::Command<understudy::cgroup::Machine>, a1: impl std::convert::Into<std::path::PathBuf>) -> &'this mut understudy::Command<understudy::cgroup::Machine> { exactly(<understudy::Command<understudy::cgroup::Machine>>::oom_kill(a0, a1)) } }
    { fn memory<'this>(a0: &'this mut understudy::Command<understudy::gds::Machine>, a1: u64) -> &'this mut understudy::Command<understudy::gds::Machine> { exactly(<understudy::Command<understudy::gds::Machine>>::memory(a0, a1)) } }
    { fn errors<'this>(a0: &'this mut understudy::Command<understudy::gds::Machine>, a1: understudy::gds::ErrorForm) -> &'this mut understudy::Command<understudy::gds::Machine> { exactly(<understudy::Command<understudy::gds::Machine>>::errors(a0, a1)) } }
    { fn implements<W>() where W: std::marker::Send { fn required<W, Subject: ?Sized + std::marker::Send>() where W: std::marker::Send {  } required::<W, understudy::Command<W>>() } }
    { fn implements<W>() where W: std::marker::Sync { fn required<W, Subject: ?Sized + std::marker::Sync>() where W: std::marker::Sync {  } required::<W, understudy::Command<W>>() } }
    { fn implements<W>() where W: std::marker::Unpin { fn required<W, Subject: ?Sized + std::marker::Unpin>() where W: std::marker::Unpin {  } required::<W, understudy::Command<W>>() } }
    { fn implements<W>() where W: std::panic::UnwindSafe { fn required<W, Subject: ?Sized + std::panic::UnwindSafe>() where W: std::panic::UnwindSafe {  } required::<W, understudy::Command<W>>() } }
    { fn implements<W>() where W: std::panic::RefUnwindSafe { fn required<W, Subject: ?Sized + std::panic::RefUnwindSafe>() where W: std::panic::RefUnwindSafe {  } required::<W, understudy::Command<W>>() } }
    { fn implements<W>() where W: std::clone::Clone { fn required<W, Subject: ?Sized + std::clone::Clone>() where W: std::clone::Clone {  } required::<W, understudy::Command<W>>() } }
    { fn implements<W>() where W: std::fmt::Debug { fn required<W, Subject: ?Sized + std::fmt::Debug>() where W: std::fmt::Debug {  } required::<W, understudy::Command<W>>() } }
};

// understudy::Error
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Error) {  } }
    { fn is_not_ready<'this>(a0: &'this understudy::Error) -> bool { exactly(<understudy::Error>::is_not_ready(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::error::Error>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::Error>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Error>() } }
};

// understudy::Evidence
#[rustfmt::skip]
const _: () = {
    { fn exists<'a>(_: understudy::Evidence<'a, understudy::bitfield::Bitfield>) {  } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::bitfield::Bitfield>) { exactly::<&&'a understudy::bitfield::Case>(&value.case); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::bitfield::Bitfield>) { exactly::<&std::option::Option<&'a understudy::bitfield::Load>>(&value.answer); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::bitfield::Bitfield>) { exactly::<&&'a str>(&value.cause); } }
    { fn exists<'a>(_: understudy::Evidence<'a, understudy::cgroup::Cgroups>) {  } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::cgroup::Cgroups>) { exactly::<&&'a understudy::cgroup::Case>(&value.case); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::cgroup::Cgroups>) { exactly::<&std::option::Option<&'a understudy::cgroup::Answer>>(&value.answer); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::cgroup::Cgroups>) { exactly::<&&'a str>(&value.cause); } }
    { fn exists<'a>(_: understudy::Evidence<'a, understudy::frames::Frames>) {  } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::frames::Frames>) { exactly::<&&'a understudy::frames::Sample>(&value.case); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::frames::Frames>) { exactly::<&std::option::Option<&'a understudy::frames::Backtrace>>(&value.answer); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::frames::Frames>) { exactly::<&&'a str>(&value.cause); } }
    { fn exists<'a>(_: understudy::Evidence<'a, understudy::gds::Gds>) {  } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::gds::Gds>) { exactly::<&&'a understudy::gds::Case>(&value.case); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::gds::Gds>) { exactly::<&std::option::Option<&'a understudy::gds::Response>>(&value.answer); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::gds::Gds>) { exactly::<&&'a str>(&value.cause); } }
    { fn exists<'a>(_: understudy::Evidence<'a, understudy::patch::Patching>) {  } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::patch::Patching>) { exactly::<&&'a understudy::patch::Case>(&value.case); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::patch::Patching>) { exactly::<&std::option::Option<&'a understudy::patch::Patch>>(&value.answer); } }
    { fn field<'a>(value: understudy::Evidence<'a, understudy::patch::Patching>) { exactly::<&&'a str>(&value.cause); } }
    { fn implements<'a>() where for<'any> understudy::bitfield::Load: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Send>() where for<'any> understudy::bitfield::Load: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::bitfield::Bitfield>>() } }
    { fn implements<'a>() where for<'any> understudy::cgroup::Answer: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Send>() where for<'any> understudy::cgroup::Answer: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::cgroup::Cgroups>>() } }
    { fn implements<'a>() where for<'any> understudy::frames::Backtrace: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Send>() where for<'any> understudy::frames::Backtrace: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::frames::Frames>>() } }
    { fn implements<'a>() where for<'any> understudy::gds::Response: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Send>() where for<'any> understudy::gds::Response: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::gds::Gds>>() } }
    { fn implements<'a>() where for<'any> understudy::patch::Patch: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Send>() where for<'any> understudy::patch::Patch: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::patch::Patching>>() } }
    { fn implements<'a>() where for<'any> understudy::bitfield::Load: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Sync>() where for<'any> understudy::bitfield::Load: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::bitfield::Bitfield>>() } }
    { fn implements<'a>() where for<'any> understudy::cgroup::Answer: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Sync>() where for<'any> understudy::cgroup::Answer: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::cgroup::Cgroups>>() } }
    { fn implements<'a>() where for<'any> understudy::frames::Backtrace: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Sync>() where for<'any> understudy::frames::Backtrace: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::frames::Frames>>() } }
    { fn implements<'a>() where for<'any> understudy::gds::Response: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Sync>() where for<'any> understudy::gds::Response: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::gds::Gds>>() } }
    { fn implements<'a>() where for<'any> understudy::patch::Patch: std::marker::Sync { fn required<'a, Subject: ?Sized + std::marker::Sync>() where for<'any> understudy::patch::Patch: std::marker::Sync {  } required::<understudy::Evidence<'a, understudy::patch::Patching>>() } }
    { fn implements<'a>() { fn required<'a, Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Evidence<'a, understudy::bitfield::Bitfield>>() } }
    { fn implements<'a>() { fn required<'a, Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Evidence<'a, understudy::cgroup::Cgroups>>() } }
    { fn implements<'a>() { fn required<'a, Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Evidence<'a, understudy::frames::Frames>>() } }
    { fn implements<'a>() { fn required<'a, Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Evidence<'a, understudy::gds::Gds>>() } }
    { fn implements<'a>() { fn required<'a, Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Evidence<'a, understudy::patch::Patching>>() } }
    { fn implements<'a>() where for<'any> understudy::bitfield::Case: std::panic::RefUnwindSafe, for<'any> understudy::bitfield::Load: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::UnwindSafe>() where for<'any> understudy::bitfield::Case: std::panic::RefUnwindSafe, for<'any> understudy::bitfield::Load: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::bitfield::Bitfield>>() } }
    { fn implements<'a>() where for<'any> understudy::cgroup::Case: std::panic::RefUnwindSafe, for<'any> understudy::cgroup::Answer: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::UnwindSafe>() where for<'any> understudy::cgroup::Case: std::panic::RefUnwindSafe, for<'any> understudy::cgroup::Answer: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::cgroup::Cgroups>>() } }
    { fn implements<'a>() where for<'any> understudy::frames::Sample: std::panic::RefUnwindSafe, for<'any> understudy::frames::Backtrace: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::UnwindSafe>() where for<'any> understudy::frames::Sample: std::panic::RefUnwindSafe, for<'any> understudy::frames::Backtrace: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::frames::Frames>>() } }
    { fn implements<'a>() where for<'any> understudy::gds::Case: std::panic::RefUnwindSafe, for<'any> understudy::gds::Response: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::UnwindSafe>() where for<'any> understudy::gds::Case: std::panic::RefUnwindSafe, for<'any> understudy::gds::Response: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::gds::Gds>>() } }
    { fn implements<'a>() where for<'any> understudy::patch::Case: std::panic::RefUnwindSafe, for<'any> understudy::patch::Patch: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::UnwindSafe>() where for<'any> understudy::patch::Case: std::panic::RefUnwindSafe, for<'any> understudy::patch::Patch: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::patch::Patching>>() } }
    { fn implements<'a>() where for<'any> understudy::bitfield::Case: std::panic::RefUnwindSafe, for<'any> understudy::bitfield::Load: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::RefUnwindSafe>() where for<'any> understudy::bitfield::Case: std::panic::RefUnwindSafe, for<'any> understudy::bitfield::Load: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::bitfield::Bitfield>>() } }
    { fn implements<'a>() where for<'any> understudy::cgroup::Case: std::panic::RefUnwindSafe, for<'any> understudy::cgroup::Answer: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::RefUnwindSafe>() where for<'any> understudy::cgroup::Case: std::panic::RefUnwindSafe, for<'any> understudy::cgroup::Answer: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::cgroup::Cgroups>>() } }
    { fn implements<'a>() where for<'any> understudy::frames::Sample: std::panic::RefUnwindSafe, for<'any> understudy::frames::Backtrace: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::RefUnwindSafe>() where for<'any> understudy::frames::Sample: std::panic::RefUnwindSafe, for<'any> understudy::frames::Backtrace: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::frames::Frames>>() } }
    { fn implements<'a>() where for<'any> understudy::gds::Case: std::panic::RefUnwindSafe, for<'any> understudy::gds::Response: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::RefUnwindSafe>() where for<'any> understudy::gds::Case: std::panic::RefUnwindSafe, for<'any> understudy::gds::Response: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::gds::Gds>>() } }
    { fn implements<'a>() where for<'any> understudy::patch::Case: std::panic::RefUnwindSafe, for<'any> understudy::patch::Patch: std::panic::RefUnwindSafe { fn required<'a, Subject: ?Sized + std::panic::RefUnwindSafe>() where for<'any> understudy::patch::Case: std::panic::RefUnwindSafe, for<'any> understudy::patch::Patch: std::panic::RefUnwindSafe {  } required::<understudy::Evidence<'a, understudy::patch::Patching>>() } }
};

// understudy::Explore
#[rustfmt::skip]
const _: () = {
    { fn exists<W>(_: understudy::Explore<W>) {  } }
    { fn implements<W>() where W: std::marker::Send { fn required<W, Subject: ?Sized + std::marker::Send>() where W: std::marker::Send {  } required::<W, understudy::Explore<W>>() } }
    { fn implements<W>() where W: std::marker::Sync { fn required<W, Subject: ?Sized + std::marker::Sync>() where W: std::marker::Sync {  } required::<W, understudy::Explore<W>>() } }
    { fn implements<W>() where W: std::marker::Unpin { fn required<W, Subject: ?Sized + std::marker::Unpin>() where W: std::marker::Unpin {  } required::<W, understudy::Explore<W>>() } }
    { fn implements<W>() where W: std::panic::UnwindSafe { fn required<W, Subject: ?Sized + std::panic::UnwindSafe>() where W: std::panic::UnwindSafe {  } required::<W, understudy::Explore<W>>() } }
    { fn implements<W>() where W: std::panic::RefUnwindSafe { fn required<W, Subject: ?Sized + std::panic::RefUnwindSafe>() where W: std::panic::RefUnwindSafe {  } required::<W, understudy::Explore<W>>() } }
};

// understudy::Finding
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Finding) {  } }
    { fn field(value: understudy::Finding) { exactly::<&std::string::String>(&value.rule); } }
    { fn field(value: understudy::Finding) { exactly::<&bool>(&value.known); } }
    { fn field(value: understudy::Finding) { exactly::<&bool>(&value.fails); } }
    { fn field(value: understudy::Finding) { exactly::<&std::option::Option<std::string::String>>(&value.defect); } }
    { fn field(value: understudy::Finding) { exactly::<&std::option::Option<std::string::String>>(&value.reason); } }
    { fn field(value: understudy::Finding) { exactly::<&std::string::String>(&value.cause); } }
    { fn field(value: understudy::Finding) { exactly::<&std::string::String>(&value.summary); } }
    { fn field(value: understudy::Finding) { exactly::<&u64>(&value.count); } }
    { fn field(value: understudy::Finding) { exactly::<&std::vec::Vec<std::string::String>>(&value.locations); } }
    { fn field(value: understudy::Finding) { exactly::<&std::option::Option<std::path::PathBuf>>(&value.replay); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::Finding>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::Finding>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::Finding>() } }
};

// understudy::Fuzzer
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Fuzzer<understudy::bitfield::Bitfield>) {  } }
    { fn exists(_: understudy::Fuzzer<understudy::cgroup::Cgroups>) {  } }
    { fn exists(_: understudy::Fuzzer<understudy::frames::Frames>) {  } }
    { fn exists(_: understudy::Fuzzer<understudy::gds::Gds>) {  } }
    { fn exists(_: understudy::Fuzzer<understudy::patch::Patching>) {  } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::bitfield::Bitfield>>) -> std::result::Result<understudy::Fuzzer<understudy::bitfield::Bitfield>, understudy::Error> { exactly(<understudy::Fuzzer<understudy::bitfield::Bitfield>>::new(a0)) } }
    { fn save(a0: understudy::Fuzzer<understudy::bitfield::Bitfield>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Fuzzer<understudy::bitfield::Bitfield> { exactly(<understudy::Fuzzer<understudy::bitfield::Bitfield>>::save(a0, a1)) } }
    { fn test<'this>(a0: &'this mut understudy::Fuzzer<understudy::bitfield::Bitfield>, a1: &[u8]) { exactly(<understudy::Fuzzer<understudy::bitfield::Bitfield>>::test(a0, a1)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::cgroup::Cgroups>>) -> std::result::Result<understudy::Fuzzer<understudy::cgroup::Cgroups>, understudy::Error> { exactly(<understudy::Fuzzer<understudy::cgroup::Cgroups>>::new(a0)) } }
    { fn save(a0: understudy::Fuzzer<understudy::cgroup::Cgroups>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Fuzzer<understudy::cgroup::Cgroups> { exactly(<understudy::Fuzzer<understudy::cgroup::Cgroups>>::save(a0, a1)) } }
    { fn test<'this>(a0: &'this mut understudy::Fuzzer<understudy::cgroup::Cgroups>, a1: &[u8]) { exactly(<understudy::Fuzzer<understudy::cgroup::Cgroups>>::test(a0, a1)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::frames::Frames>>) -> std::result::Result<understudy::Fuzzer<understudy::frames::Frames>, understudy::Error> { exactly(<understudy::Fuzzer<understudy::frames::Frames>>::new(a0)) } }
    { fn save(a0: understudy::Fuzzer<understudy::frames::Frames>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Fuzzer<understudy::frames::Frames> { exactly(<understudy::Fuzzer<understudy::frames::Frames>>::save(a0, a1)) } }
    { fn test<'this>(a0: &'this mut understudy::Fuzzer<understudy::frames::Frames>, a1: &[u8]) { exactly(<understudy::Fuzzer<understudy::frames::Frames>>::test(a0, a1)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::gds::Gds>>) -> std::result::Result<understudy::Fuzzer<understudy::gds::Gds>, understudy::Error> { exactly(<understudy::Fuzzer<understudy::gds::Gds>>::new(a0)) } }
    { fn save(a0: understudy::Fuzzer<understudy::gds::Gds>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Fuzzer<understudy::gds::Gds> { exactly(<understudy::Fuzzer<understudy::gds::Gds>>::save(a0, a1)) } }
    { fn test<'this>(a0: &'this mut understudy::Fuzzer<understudy::gds::Gds>, a1: &[u8]) { exactly(<understudy::Fuzzer<understudy::gds::Gds>>::test(a0, a1)) } }
    { fn new(a0: impl std::iter::IntoIterator<Item = understudy::Subject<understudy::patch::Patching>>) -> std::result::Result<understudy::Fuzzer<understudy::patch::Patching>, understudy::Error> { exactly(<understudy::Fuzzer<understudy::patch::Patching>>::new(a0)) } }
    { fn save(a0: understudy::Fuzzer<understudy::patch::Patching>, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::Fuzzer<understudy::patch::Patching> { exactly(<understudy::Fuzzer<understudy::patch::Patching>>::save(a0, a1)) } }
    { fn test<'this>(a0: &'this mut understudy::Fuzzer<understudy::patch::Patching>, a1: &[u8]) { exactly(<understudy::Fuzzer<understudy::patch::Patching>>::test(a0, a1)) } }
    { fn implements() where for<'any> (): std::marker::Unpin { fn required<Subject: ?Sized + std::marker::Unpin>() where for<'any> (): std::marker::Unpin {  } required::<understudy::Fuzzer<understudy::bitfield::Bitfield>>() } }
    { fn implements() where for<'any> (): std::marker::Unpin { fn required<Subject: ?Sized + std::marker::Unpin>() where for<'any> (): std::marker::Unpin {  } required::<understudy::Fuzzer<understudy::cgroup::Cgroups>>() } }
    { fn implements() where for<'any> (): std::marker::Unpin { fn required<Subject: ?Sized + std::marker::Unpin>() where for<'any> (): std::marker::Unpin {  } required::<understudy::Fuzzer<understudy::frames::Frames>>() } }
    { fn implements() where for<'any> (): std::marker::Unpin { fn required<Subject: ?Sized + std::marker::Unpin>() where for<'any> (): std::marker::Unpin {  } required::<understudy::Fuzzer<understudy::gds::Gds>>() } }
};

// understudy::Implementation
#[rustfmt::skip]
const _: () = {
    { struct Own(std::cell::Cell<()>); impl understudy::Implementation<understudy::bitfield::Bitfield> for Own { fn answer(self: &mut Own, case: &understudy::bitfield::Case) -> understudy::Reply<understudy::bitfield::Load> { loop {} } } }
    { fn implies(value: impl understudy::Implementation<understudy::bitfield::Bitfield>) -> impl std::marker::Send + 'static { value } }
    { fn object(_: &dyn understudy::Implementation<understudy::bitfield::Bitfield>) {} }
    { struct Own(std::cell::Cell<()>); impl understudy::Implementation<understudy::cgroup::Cgroups> for Own { fn answer(self: &mut Own, case: &understudy::cgroup::Case) -> understudy::Reply<understudy::cgroup::Answer> { loop {} } } }
    { fn implies(value: impl understudy::Implementation<understudy::cgroup::Cgroups>) -> impl std::marker::Send + 'static { value } }
    { fn object(_: &dyn understudy::Implementation<understudy::cgroup::Cgroups>) {} }
    { struct Own(std::cell::Cell<()>); impl understudy::Implementation<understudy::frames::Frames> for Own { fn answer(self: &mut Own, case: &understudy::frames::Sample) -> understudy::Reply<understudy::frames::Backtrace> { loop {} } } }
    { fn implies(value: impl understudy::Implementation<understudy::frames::Frames>) -> impl std::marker::Send + 'static { value } }
    { fn object(_: &dyn understudy::Implementation<understudy::frames::Frames>) {} }
    { struct Own(std::cell::Cell<()>); impl understudy::Implementation<understudy::gds::Gds> for Own { fn answer(self: &mut Own, case: &understudy::gds::Case) -> understudy::Reply<understudy::gds::Response> { loop {} } } }
    { fn implies(value: impl understudy::Implementation<understudy::gds::Gds>) -> impl std::marker::Send + 'static { value } }
    { fn object(_: &dyn understudy::Implementation<understudy::gds::Gds>) {} }
    { struct Own(std::cell::Cell<()>); impl understudy::Implementation<understudy::patch::Patching> for Own { fn answer(self: &mut Own, case: &understudy::patch::Case) -> understudy::Reply<understudy::patch::Patch> { loop {} } } }
    { fn implies(value: impl understudy::Implementation<understudy::patch::Patching>) -> impl std::marker::Send + 'static { value } }
    { fn object(_: &dyn understudy::Implementation<understudy::patch::Patching>) {} }
};

// understudy::Measure
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Measure) {  } }
    { fn field(value: understudy::Measure) { exactly::<&std::string::String>(&value.name); } }
    { fn field(value: understudy::Measure) { exactly::<&std::string::String>(&value.unit); } }
    { fn field(value: understudy::Measure) { exactly::<&std::vec::Vec<understudy::Share>>(&value.shares); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Measure>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Measure>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Measure>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Measure>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Measure>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Measure>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Measure>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::Measure>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::Measure>() } }
};

// understudy::Outcome
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::Outcome) { if let understudy::Outcome::Clean = value { let _: understudy::Outcome = understudy::Outcome::Clean; } } }
    { fn variant(value: understudy::Outcome) { if let understudy::Outcome::Findings = value { let _: understudy::Outcome = understudy::Outcome::Findings; } } }
    { fn variant(value: understudy::Outcome) { if let understudy::Outcome::Incomplete = value { let _: understudy::Outcome = understudy::Outcome::Incomplete; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::Outcome>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::Outcome>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::Outcome>() } }
};

// understudy::Reach
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Reach) {  } }
    { fn field(value: understudy::Reach) { exactly::<&std::string::String>(&value.of); } }
    { fn field(value: understudy::Reach) { exactly::<&std::vec::Vec<std::string::String>>(&value.reached); } }
    { fn field(value: understudy::Reach) { exactly::<&std::vec::Vec<std::string::String>>(&value.missed); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Reach>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Reach>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Reach>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Reach>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Reach>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Reach>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Reach>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::Reach>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::Reach>() } }
};

// understudy::Reply
#[rustfmt::skip]
const _: () = {
    { fn variant<A>(value: understudy::Reply<A>) { if let understudy::Reply::Answer(f0) = value { exactly::<&A>(&f0); let _: understudy::Reply<A> = understudy::Reply::Answer(f0); } } }
    { fn variant<A>(value: understudy::Reply<A>) { if let understudy::Reply::Refused(f0) = value { exactly::<&std::string::String>(&f0); let _: understudy::Reply<A> = understudy::Reply::Refused(f0); } } }
    { fn variant<A>(value: understudy::Reply<A>) { if let understudy::Reply::Skipped(f0) = value { exactly::<&std::string::String>(&f0); let _: understudy::Reply<A> = understudy::Reply::Skipped(f0); } } }
    { fn implements<A>() where A: std::marker::Send { fn required<A, Subject: ?Sized + std::marker::Send>() where A: std::marker::Send {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::marker::Sync { fn required<A, Subject: ?Sized + std::marker::Sync>() where A: std::marker::Sync {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::marker::Unpin { fn required<A, Subject: ?Sized + std::marker::Unpin>() where A: std::marker::Unpin {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::panic::UnwindSafe { fn required<A, Subject: ?Sized + std::panic::UnwindSafe>() where A: std::panic::UnwindSafe {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::panic::RefUnwindSafe { fn required<A, Subject: ?Sized + std::panic::RefUnwindSafe>() where A: std::panic::RefUnwindSafe {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::clone::Clone { fn required<A, Subject: ?Sized + std::clone::Clone>() where A: std::clone::Clone {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::fmt::Debug { fn required<A, Subject: ?Sized + std::fmt::Debug>() where A: std::fmt::Debug {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::cmp::PartialEq { fn required<A, Subject: ?Sized + std::cmp::PartialEq>() where A: std::cmp::PartialEq {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() where A: std::cmp::Eq { fn required<A, Subject: ?Sized + std::cmp::Eq>() where A: std::cmp::Eq {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A>() { fn required<A, Subject: ?Sized + std::convert::From<std::option::Option<A>>>() {  } required::<A, understudy::Reply<A>>() } }
    { fn implements<A, E>() where E: std::fmt::Display { fn required<A, E, Subject: ?Sized + std::convert::From<std::result::Result<A, E>>>() where E: std::fmt::Display {  } required::<A, E, understudy::Reply<A>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::From<understudy::frames::Backtrace>>() {  } required::<understudy::Reply<understudy::frames::Backtrace>>() } }
};

// understudy::Report
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Report) {  } }
    { fn field(value: understudy::Report) { exactly::<&understudy::Outcome>(&value.outcome); } }
    { fn field(value: understudy::Report) { exactly::<&std::vec::Vec<understudy::Run>>(&value.runs); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::Report>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::Report>() } }
};

// understudy::Run
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Run) {  } }
    { fn field(value: understudy::Run) { exactly::<&std::string::String>(&value.suite); } }
    { fn field(value: understudy::Run) { exactly::<&std::string::String>(&value.subject); } }
    { fn field(value: understudy::Run) { exactly::<&std::string::String>(&value.version); } }
    { fn field(value: understudy::Run) { exactly::<&std::option::Option<u64>>(&value.seed); } }
    { fn field(value: understudy::Run) { exactly::<&u64>(&value.cases); } }
    { fn field(value: understudy::Run) { exactly::<&u64>(&value.refused); } }
    { fn field(value: understudy::Run) { exactly::<&std::collections::BTreeMap<std::string::String, u64>>(&value.skipped); } }
    { fn field(value: understudy::Run) { exactly::<&bool>(&value.exhaustive); } }
    { fn field(value: understudy::Run) { exactly::<&f64>(&value.seconds); } }
    { fn field(value: understudy::Run) { exactly::<&bool>(&value.complete); } }
    { fn field(value: understudy::Run) { exactly::<&std::vec::Vec<std::string::String>>(&value.incomplete); } }
    { fn field(value: understudy::Run) { exactly::<&std::vec::Vec<std::string::String>>(&value.absent_defects); } }
    { fn field(value: understudy::Run) { exactly::<&std::vec::Vec<std::string::String>>(&value.warnings); } }
    { fn field(value: understudy::Run) { exactly::<&std::vec::Vec<understudy::Reach>>(&value.reach); } }
    { fn field(value: understudy::Run) { exactly::<&std::vec::Vec<understudy::Measure>>(&value.measures); } }
    { fn field(value: understudy::Run) { exactly::<&std::vec::Vec<understudy::Finding>>(&value.findings); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::Run>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::Run>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::Run>() } }
};

// understudy::Share
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Share) {  } }
    { fn field(value: understudy::Share) { exactly::<&std::string::String>(&value.of); } }
    { fn field(value: understudy::Share) { exactly::<&u64>(&value.part); } }
    { fn field(value: understudy::Share) { exactly::<&u64>(&value.whole); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Share>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Share>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Share>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::Share>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::Share>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::Share>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::Share>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::Share>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::Share>() } }
};

// understudy::Subject
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::Subject<understudy::bitfield::Bitfield>) {  } }
    { fn exists(_: understudy::Subject<understudy::cgroup::Cgroups>) {  } }
    { fn exists(_: understudy::Subject<understudy::frames::Frames>) {  } }
    { fn exists(_: understudy::Subject<understudy::gds::Gds>) {  } }
    { fn exists(_: understudy::Subject<understudy::patch::Patching>) {  } }
    { fn new(a0: impl std::convert::Into<std::string::String>, a1: impl understudy::Implementation<understudy::bitfield::Bitfield>) -> understudy::Subject<understudy::bitfield::Bitfield> { exactly(<understudy::Subject<understudy::bitfield::Bitfield>>::new(a0, a1)) } }
    { fn named(a0: &str) -> std::result::Result<std::vec::Vec<understudy::Subject<understudy::bitfield::Bitfield>>, understudy::Error> { exactly(<understudy::Subject<understudy::bitfield::Bitfield>>::named(a0)) } }
    { fn version(a0: understudy::Subject<understudy::bitfield::Bitfield>, a1: impl std::convert::Into<std::string::String>) -> understudy::Subject<understudy::bitfield::Bitfield> { exactly(<understudy::Subject<understudy::bitfield::Bitfield>>::version(a0, a1)) } }
    { fn known_defect(a0: understudy::Subject<understudy::bitfield::Bitfield>, a1: &str, a2: &str, a3: &str, a4: impl std::ops::Fn(&understudy::Evidence<'_, understudy::bitfield::Bitfield>) -> bool + std::marker::Send + std::marker::Sync + 'static) -> understudy::Subject<understudy::bitfield::Bitfield> { exactly(<understudy::Subject<understudy::bitfield::Bitfield>>::known_defect(a0, a1, a2, a3, a4)) } }
    { fn check(a0: understudy::Subject<understudy::bitfield::Bitfield>) -> understudy::Check<understudy::bitfield::Bitfield> { exactly(<understudy::Subject<understudy::bitfield::Bitfield>>::check(a0)) } }
    { fn new(a0: impl std::convert::Into<std::string::String>, a1: impl understudy::Implementation<understudy::cgroup::Cgroups>) -> understudy::Subject<understudy::cgroup::Cgroups> { exactly(<understudy::Subject<understudy::cgroup::Cgroups>>::new(a0, a1)) } }
    { fn named(a0: &str) -> std::result::Result<std::vec::Vec<understudy::Subject<understudy::cgroup::Cgroups>>, understudy::Error> { exactly(<understudy::Subject<understudy::cgroup::Cgroups>>::named(a0)) } }
    { fn version(a0: understudy::Subject<understudy::cgroup::Cgroups>, a1: impl std::convert::Into<std::string::String>) -> understudy::Subject<understudy::cgroup::Cgroups> { exactly(<understudy::Subject<understudy::cgroup::Cgroups>>::version(a0, a1)) } }
    { fn known_defect(a0: understudy::Subject<understudy::cgroup::Cgroups>, a1: &str, a2: &str, a3: &str, a4: impl std::ops::Fn(&understudy::Evidence<'_, understudy::cgroup::Cgroups>) -> bool + std::marker::Send + std::marker::Sync + 'static) -> understudy::Subject<understudy::cgroup::Cgroups> { exactly(<understudy::Subject<understudy::cgroup::Cgroups>>::known_defect(a0, a1, a2, a3, a4)) } }
    { fn check(a0: understudy::Subject<understudy::cgroup::Cgroups>) -> understudy::Check<understudy::cgroup::Cgroups> { exactly(<understudy::Subject<understudy::cgroup::Cgroups>>::check(a0)) } }
    { fn new(a0: impl std::convert::Into<std::string::String>, a1: impl understudy::Implementation<understudy::frames::Frames>) -> understudy::Subject<understudy::frames::Frames> { exactly(<understudy::Subject<understudy::frames::Frames>>::new(a0, a1)) } }
    { fn named(a0: &str) -> std::result::Result<std::vec::Vec<understudy::Subject<understudy::frames::Frames>>, understudy::Error> { exactly(<understudy::Subject<understudy::frames::Frames>>::named(a0)) } }
    { fn version(a0: understudy::Subject<understudy::frames::Frames>, a1: impl std::convert::Into<std::string::String>) -> understudy::Subject<understudy::frames::Frames> { exactly(<understudy::Subject<understudy::frames::Frames>>::version(a0, a1)) } }
    { fn known_defect(a0: understudy::Subject<understudy::frames::Frames>, a1: &str, a2: &str, a3: &str, a4: impl std::ops::Fn(&understudy::Evidence<'_, understudy::frames::Frames>) -> bool + std::marker::Send + std::marker::Sync + 'static) -> understudy::Subject<understudy::frames::Frames> { exactly(<understudy::Subject<understudy::frames::Frames>>::known_defect(a0, a1, a2, a3, a4)) } }
    { fn check(a0: understudy::Subject<understudy::frames::Frames>) -> understudy::Check<understudy::frames::Frames> { exactly(<understudy::Subject<understudy::frames::Frames>>::check(a0)) } }
    { fn new(a0: impl std::convert::Into<std::string::String>, a1: impl understudy::Implementation<understudy::gds::Gds>) -> understudy::Subject<understudy::gds::Gds> { exactly(<understudy::Subject<understudy::gds::Gds>>::new(a0, a1)) } }
    { fn named(a0: &str) -> std::result::Result<std::vec::Vec<understudy::Subject<understudy::gds::Gds>>, understudy::Error> { exactly(<understudy::Subject<understudy::gds::Gds>>::named(a0)) } }
    { fn version(a0: understudy::Subject<understudy::gds::Gds>, a1: impl std::convert::Into<std::string::String>) -> understudy::Subject<understudy::gds::Gds> { exactly(<understudy::Subject<understudy::gds::Gds>>::version(a0, a1)) } }
    { fn known_defect(a0: understudy::Subject<understudy::gds::Gds>, a1: &str, a2: &str, a3: &str, a4: impl std::ops::Fn(&understudy::Evidence<'_, understudy::gds::Gds>) -> bool + std::marker::Send + std::marker::Sync + 'static) -> understudy::Subject<understudy::gds::Gds> { exactly(<understudy::Subject<understudy::gds::Gds>>::known_defect(a0, a1, a2, a3, a4)) } }
    { fn check(a0: understudy::Subject<understudy::gds::Gds>) -> understudy::Check<understudy::gds::Gds> { exactly(<understudy::Subject<understudy::gds::Gds>>::check(a0)) } }
    { fn new(a0: impl std::convert::Into<std::string::String>, a1: impl understudy::Implementation<understudy::patch::Patching>) -> understudy::Subject<understudy::patch::Patching> { exactly(<understudy::Subject<understudy::patch::Patching>>::new(a0, a1)) } }
    { fn named(a0: &str) -> std::result::Result<std::vec::Vec<understudy::Subject<understudy::patch::Patching>>, understudy::Error> { exactly(<understudy::Subject<understudy::patch::Patching>>::named(a0)) } }
    { fn version(a0: understudy::Subject<understudy::patch::Patching>, a1: impl std::convert::Into<std::string::String>) -> understudy::Subject<understudy::patch::Patching> { exactly(<understudy::Subject<understudy::patch::Patching>>::version(a0, a1)) } }
    { fn known_defect(a0: understudy::Subject<understudy::patch::Patching>, a1: &str, a2: &str, a3: &str, a4: impl std::ops::Fn(&understudy::Evidence<'_, understudy::patch::Patching>) -> bool + std::marker::Send + std::marker::Sync + 'static) -> understudy::Subject<understudy::patch::Patching> { exactly(<understudy::Subject<understudy::patch::Patching>>::known_defect(a0, a1, a2, a3, a4)) } }
    { fn check(a0: understudy::Subject<understudy::patch::Patching>) -> understudy::Check<understudy::patch::Patching> { exactly(<understudy::Subject<understudy::patch::Patching>>::check(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Subject<understudy::bitfield::Bitfield>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Subject<understudy::cgroup::Cgroups>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Subject<understudy::frames::Frames>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Subject<understudy::gds::Gds>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::Subject<understudy::patch::Patching>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Subject<understudy::bitfield::Bitfield>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Subject<understudy::cgroup::Cgroups>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Subject<understudy::frames::Frames>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Subject<understudy::gds::Gds>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::Subject<understudy::patch::Patching>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Subject<understudy::bitfield::Bitfield>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Subject<understudy::cgroup::Cgroups>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Subject<understudy::frames::Frames>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Subject<understudy::gds::Gds>>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::Subject<understudy::patch::Patching>>() } }
};

// understudy::bitfield::Bitfield
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::bitfield::Bitfield) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::bitfield::Bitfield>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::bitfield::Bitfield>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::bitfield::Bitfield>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::bitfield::Bitfield>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::bitfield::Bitfield>() } }
};

// understudy::bitfield::Case
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::bitfield::Case) {  } }
    { fn field<'this>(a0: &'this understudy::bitfield::Case) -> &'this understudy::bitfield::Field { exactly(<understudy::bitfield::Case>::field(a0)) } }
    { fn program_field<'this>(a0: &'this understudy::bitfield::Case) -> &'this understudy::bitfield::Field { exactly(<understudy::bitfield::Case>::program_field(a0)) } }
    { fn target_btf<'this>(a0: &'this understudy::bitfield::Case) -> std::vec::Vec<u8> { exactly(<understudy::bitfield::Case>::target_btf(a0)) } }
    { fn program_btf<'this>(a0: &'this understudy::bitfield::Case) -> std::vec::Vec<u8> { exactly(<understudy::bitfield::Case>::program_btf(a0)) } }
    { fn type_id<'this>(a0: &'this understudy::bitfield::Case) -> u32 { exactly(<understudy::bitfield::Case>::type_id(a0)) } }
    { fn access<'this>(a0: &'this understudy::bitfield::Case) -> std::string::String { exactly(<understudy::bitfield::Case>::access(a0)) } }
    { fn location<'this>(a0: &'this understudy::bitfield::Case) -> std::string::String { exactly(<understudy::bitfield::Case>::location(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::bitfield::Case>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::bitfield::Case>() } }
};

// understudy::bitfield::Field
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::bitfield::Field) {  } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&understudy::ByteOrder>(&value.byte_order); } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&i64>(&value.struct_size); } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&i64>(&value.type_size); } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&i64>(&value.bit_offset); } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&i64>(&value.bit_width); } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&bool>(&value.signed); } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&i64>(&value.parent_offset); } }
    { fn field(value: understudy::bitfield::Field) { exactly::<&bool>(&value.is_bitfield); } }
    { fn new(a0: understudy::ByteOrder, a1: i64, a2: i64, a3: i64, a4: i64) -> understudy::bitfield::Field { exactly(<understudy::bitfield::Field>::new(a0, a1, a2, a3, a4)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::bitfield::Field>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::bitfield::Field>() } }
};

// understudy::bitfield::Load
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::bitfield::Load) {  } }
    { fn field(value: understudy::bitfield::Load) { exactly::<&i64>(&value.byte_offset); } }
    { fn field(value: understudy::bitfield::Load) { exactly::<&i64>(&value.byte_size); } }
    { fn field(value: understudy::bitfield::Load) { exactly::<&i64>(&value.left_shift); } }
    { fn field(value: understudy::bitfield::Load) { exactly::<&i64>(&value.right_shift); } }
    { fn field(value: understudy::bitfield::Load) { exactly::<&bool>(&value.signed); } }
    { fn literal(value: understudy::bitfield::Load) -> understudy::bitfield::Load { let understudy::bitfield::Load { byte_offset: fbyte_offset, byte_size: fbyte_size, left_shift: fleft_shift, right_shift: fright_shift, signed: fsigned } = value; understudy::bitfield::Load { byte_offset: fbyte_offset, byte_size: fbyte_size, left_shift: fleft_shift, right_shift: fright_shift, signed: fsigned } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::bitfield::Load>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::bitfield::Load>() } }
};

// understudy::bitfield::program_object
#[rustfmt::skip]
const _: () = {
    { fn program_object(a0: &understudy::bitfield::Case) -> std::vec::Vec<u8> { exactly(understudy::bitfield::program_object(a0)) } }
};

// understudy::bitfield::subject
#[rustfmt::skip]
const _: () = {
    { fn subject<R>(a0: &str, a1: impl std::ops::FnMut(&understudy::bitfield::Case) -> R + std::marker::Send + 'static) -> understudy::Subject<understudy::bitfield::Bitfield> where R: std::convert::Into<understudy::Reply<understudy::bitfield::Load>> { exactly(understudy::bitfield::subject::<R>(a0, a1)) } }
};

// understudy::cgroup::Access
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::cgroup::Access) { if let understudy::cgroup::Access::Read = value { let _: understudy::cgroup::Access = understudy::cgroup::Access::Read; } } }
    { fn variant(value: understudy::cgroup::Access) { if let understudy::cgroup::Access::Write = value { let _: understudy::cgroup::Access = understudy::cgroup::Access::Write; } } }
    { fn variant(value: understudy::cgroup::Access) { if let understudy::cgroup::Access::ReadWrite = value { let _: understudy::cgroup::Access = understudy::cgroup::Access::ReadWrite; } } }
    { fn variant(value: understudy::cgroup::Access) { if let understudy::cgroup::Access::Create = value { let _: understudy::cgroup::Access = understudy::cgroup::Access::Create; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::Access>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::Access>() } }
};

// understudy::cgroup::Answer
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Answer) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::Answer>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::Answer>() } }
};

// understudy::cgroup::Case
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Case) {  } }
    { fn duty<'this>(a0: &'this understudy::cgroup::Case) -> std::option::Option<understudy::cgroup::Duty> { exactly(<understudy::cgroup::Case>::duty(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::Case>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::Case>() } }
};

// understudy::cgroup::CgroupId
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::CgroupId) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialOrd>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Ord>() {  } required::<understudy::cgroup::CgroupId>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::CgroupId>() } }
};

// understudy::cgroup::Cgroupfs
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Cgroupfs) {  } }
    { fn set_counter<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>, a2: &str, a3: u64) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::set_counter(a0, a1, a2, a3)) } }
    { fn oom_kill<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::oom_kill(a0, a1)) } }
    { fn open<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>, a2: understudy::cgroup::Access) -> std::result::Result<understudy::cgroup::Handle, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::open(a0, a1, a2)) } }
    { fn close<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Handle) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::close(a0, a1)) } }
    { fn write<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>, a2: impl std::convert::AsRef<[u8]>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::write(a0, a1, a2)) } }
    { fn write_to<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Handle, a2: impl std::convert::AsRef<[u8]>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::write_to(a0, a1, a2)) } }
    { fn seek<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Handle, a2: u64) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::seek(a0, a1, a2)) } }
    { fn poll<'this>(a0: &'this understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Handle) -> std::result::Result<bool, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::poll(a0, a1)) } }
    { fn read_dir<'this>(a0: &'this understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<std::vec::Vec<understudy::cgroup::Entry>, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::read_dir(a0, a1)) } }
    { fn mkdir<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::mkdir(a0, a1)) } }
    { fn mkdir_with_mode<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>, a2: u32) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::mkdir_with_mode(a0, a1, a2)) } }
    { fn rmdir<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::rmdir(a0, a1)) } }
    { fn unlink<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::unlink(a0, a1)) } }
    { fn symlink<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::symlink(a0, a1)) } }
    { fn rename<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>, a2: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::rename(a0, a1, a2)) } }
    { fn cpus_of<'this>(a0: &'this understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::vec::Vec<u16> { exactly(<understudy::cgroup::Cgroupfs>::cpus_of(a0, a1)) } }
    { fn set_lagging<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: bool) { exactly(<understudy::cgroup::Cgroupfs>::set_lagging(a0, a1)) } }
    { fn pending<'this>(a0: &'this understudy::cgroup::Cgroupfs) -> std::vec::Vec<understudy::cgroup::Step> { exactly(<understudy::cgroup::Cgroupfs>::pending(a0)) } }
    { fn step<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Step) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::step(a0, a1)) } }
    { fn settle<'this>(a0: &'this mut understudy::cgroup::Cgroupfs) { exactly(<understudy::cgroup::Cgroupfs>::settle(a0)) } }
    { fn metadata<'this>(a0: &'this understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::cgroup::Metadata, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::metadata(a0, a1)) } }
    { fn chmod<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>, a2: u32) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::chmod(a0, a1, a2)) } }
    { fn chown<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>, a2: std::option::Option<u32>, a3: std::option::Option<u32>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::chown(a0, a1, a2, a3)) } }
    { fn proc_pid_cgroup<'this>(a0: &'this understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<std::vec::Vec<u8>, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::proc_pid_cgroup(a0, a1)) } }
    { fn proc_cgroups<'this>(a0: &'this understudy::cgroup::Cgroupfs) -> std::string::String { exactly(<understudy::cgroup::Cgroupfs>::proc_cgroups(a0)) } }
    { fn proc_mounts<'this>(a0: &'this understudy::cgroup::Cgroupfs) -> std::vec::Vec<u8> { exactly(<understudy::cgroup::Cgroupfs>::proc_mounts(a0)) } }
    { fn proc_mountinfo<'this>(a0: &'this understudy::cgroup::Cgroupfs) -> std::vec::Vec<u8> { exactly(<understudy::cgroup::Cgroupfs>::proc_mountinfo(a0)) } }
    { fn read<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<std::vec::Vec<u8>, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::read(a0, a1)) } }
    { fn read_to_string<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<std::string::String, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::read_to_string(a0, a1)) } }
    { fn read_from<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Handle, a2: usize) -> std::result::Result<std::vec::Vec<u8>, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::read_from(a0, a1, a2)) } }
    { fn new(a0: understudy::cgroup::World) -> understudy::cgroup::Cgroupfs { exactly(<understudy::cgroup::Cgroupfs>::new(a0)) } }
    { fn world<'this>(a0: &'this understudy::cgroup::Cgroupfs) -> &'this understudy::cgroup::World { exactly(<understudy::cgroup::Cgroupfs>::world(a0)) } }
    { fn fork<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<understudy::cgroup::Pid, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::fork(a0, a1)) } }
    { fn fork_into<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid, a2: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::cgroup::Pid, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::fork_into(a0, a1, a2)) } }
    { fn spawn_thread<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<understudy::cgroup::Pid, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::spawn_thread(a0, a1)) } }
    { fn kill<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::kill(a0, a1)) } }
    { fn exit_thread<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::exit_thread(a0, a1)) } }
    { fn reap<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::reap(a0, a1)) } }
    { fn set_user<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid, a2: u32, a3: u32) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::set_user(a0, a1, a2, a3)) } }
    { fn set_caller<'this>(a0: &'this mut understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Cgroupfs>::set_caller(a0, a1)) } }
    { fn task_state<'this>(a0: &'this understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::option::Option<understudy::cgroup::TaskState> { exactly(<understudy::cgroup::Cgroupfs>::task_state(a0, a1)) } }
    { fn threads<'this>(a0: &'this understudy::cgroup::Cgroupfs) -> impl std::iter::Iterator<Item = understudy::cgroup::Pid> { <understudy::cgroup::Cgroupfs>::threads(a0) } }
    { fn process_of<'this>(a0: &'this understudy::cgroup::Cgroupfs, a1: understudy::cgroup::Pid) -> std::option::Option<understudy::cgroup::Pid> { exactly(<understudy::cgroup::Cgroupfs>::process_of(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::cgroup::Cgroupfs>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Cgroupfs>() } }
};

// understudy::cgroup::Cgroups
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Cgroups) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Cgroups>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Cgroups>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Cgroups>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Cgroups>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Cgroups>() } }
};

// understudy::cgroup::Command
#[rustfmt::skip]
const _: () = {
    { fn alias(value: understudy::cgroup::Command) -> understudy::Command<understudy::cgroup::Machine> { exactly(value) } }
};

// understudy::cgroup::Duty
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::cgroup::Duty) { if let understudy::cgroup::Duty::Delete = value { let _: understudy::cgroup::Duty = understudy::cgroup::Duty::Delete; } } }
    { fn variant(value: understudy::cgroup::Duty) { if let understudy::cgroup::Duty::Move = value { let _: understudy::cgroup::Duty = understudy::cgroup::Duty::Move; } } }
    { fn variant(value: understudy::cgroup::Duty) { if let understudy::cgroup::Duty::WaitUntilMoved = value { let _: understudy::cgroup::Duty = understudy::cgroup::Duty::WaitUntilMoved; } } }
    { const _: &[understudy::cgroup::Duty] = <understudy::cgroup::Duty>::ALL; }
    { fn name(a0: understudy::cgroup::Duty) -> &'static str { exactly(<understudy::cgroup::Duty>::name(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::Duty>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::Duty>() } }
};

// understudy::cgroup::Entry
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Entry) {  } }
    { fn field(value: understudy::cgroup::Entry) { exactly::<&std::ffi::OsString>(&value.name); } }
    { fn field(value: understudy::cgroup::Entry) { exactly::<&bool>(&value.is_dir); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Entry>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Entry>() } }
};

// understudy::cgroup::Errno
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Errno) {  } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EPERM; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EPERM) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ENOENT; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ENOENT) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ESRCH; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ESRCH) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EIO; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EIO) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::E2BIG; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::E2BIG) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EBADF; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EBADF) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ECHILD; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ECHILD) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EAGAIN; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EAGAIN) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EACCES; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EACCES) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EBUSY; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EBUSY) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EEXIST; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EEXIST) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EXDEV; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EXDEV) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ENODEV; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ENODEV) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ENOTDIR; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ENOTDIR) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EISDIR; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EISDIR) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EINVAL; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EINVAL) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EMFILE; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EMFILE) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ENOSPC; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ENOSPC) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EROFS; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EROFS) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ERANGE; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ERANGE) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ENAMETOOLONG; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ENAMETOOLONG) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::ENOTEMPTY; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::ENOTEMPTY) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EOVERFLOW; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EOVERFLOW) } }
    { const _: understudy::cgroup::Errno = <understudy::cgroup::Errno>::EOPNOTSUPP; }
    { fn pattern(value: understudy::cgroup::Errno) -> bool { matches!(value, <understudy::cgroup::Errno>::EOPNOTSUPP) } }
    { fn from_code(a0: i32) -> understudy::cgroup::Errno { exactly(<understudy::cgroup::Errno>::from_code(a0)) } }
    { const fn from_code(a0: i32) -> understudy::cgroup::Errno { <understudy::cgroup::Errno>::from_code(a0) } }
    { fn code(a0: understudy::cgroup::Errno) -> i32 { exactly(<understudy::cgroup::Errno>::code(a0)) } }
    { const fn code(a0: understudy::cgroup::Errno) -> i32 { <understudy::cgroup::Errno>::code(a0) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialOrd>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Ord>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::cgroup::Errno>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Errno>() } }
};

// understudy::cgroup::Explore
#[rustfmt::skip]
const _: () = {
    { fn alias(value: understudy::cgroup::Explore) -> understudy::Explore<understudy::cgroup::Machine> { exactly(value) } }
};

// understudy::cgroup::Handle
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Handle) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialOrd>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Ord>() {  } required::<understudy::cgroup::Handle>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Handle>() } }
};

// understudy::cgroup::INIT
#[rustfmt::skip]
const _: () = {
    { const _: understudy::cgroup::Pid = understudy::cgroup::INIT; }
};

// understudy::cgroup::Kernel
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::cgroup::Kernel) { if let understudy::cgroup::Kernel::V5_10 = value { let _: understudy::cgroup::Kernel = understudy::cgroup::Kernel::V5_10; } } }
    { fn variant(value: understudy::cgroup::Kernel) { if let understudy::cgroup::Kernel::V6_1 = value { let _: understudy::cgroup::Kernel = understudy::cgroup::Kernel::V6_1; } } }
    { fn variant(value: understudy::cgroup::Kernel) { if let understudy::cgroup::Kernel::V6_12 = value { let _: understudy::cgroup::Kernel = understudy::cgroup::Kernel::V6_12; } } }
    { const _: &[understudy::cgroup::Kernel] = <understudy::cgroup::Kernel>::ALL; }
    { fn release(a0: understudy::cgroup::Kernel) -> &'static str { exactly(<understudy::cgroup::Kernel>::release(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialOrd>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Ord>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::str::FromStr<Err = std::string::String>>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::TryFrom<std::string::String, Error = std::string::String>>() {  } required::<understudy::cgroup::Kernel>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::From<understudy::cgroup::Kernel>>() {  } required::<std::string::String>() } }
};

// understudy::cgroup::Layout
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::cgroup::Layout) { if let understudy::cgroup::Layout::V2 = value { let _: understudy::cgroup::Layout = understudy::cgroup::Layout::V2; } } }
    { fn variant(value: understudy::cgroup::Layout) { if let understudy::cgroup::Layout::V1 = value { let _: understudy::cgroup::Layout = understudy::cgroup::Layout::V1; } } }
    { fn variant(value: understudy::cgroup::Layout) { if let understudy::cgroup::Layout::Hybrid = value { let _: understudy::cgroup::Layout = understudy::cgroup::Layout::Hybrid; } } }
    { const _: &[understudy::cgroup::Layout] = <understudy::cgroup::Layout>::ALL; }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::str::FromStr<Err = std::string::String>>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::TryFrom<std::string::String, Error = std::string::String>>() {  } required::<understudy::cgroup::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::From<understudy::cgroup::Layout>>() {  } required::<std::string::String>() } }
};

// understudy::cgroup::Machine
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Machine) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::cgroup::Machine>() } }
};

// understudy::cgroup::Metadata
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Metadata) {  } }
    { fn field(value: understudy::cgroup::Metadata) { exactly::<&bool>(&value.is_dir); } }
    { fn field(value: understudy::cgroup::Metadata) { exactly::<&u32>(&value.mode); } }
    { fn field(value: understudy::cgroup::Metadata) { exactly::<&u32>(&value.uid); } }
    { fn field(value: understudy::cgroup::Metadata) { exactly::<&u32>(&value.gid); } }
    { fn field(value: understudy::cgroup::Metadata) { exactly::<&u64>(&value.links); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Metadata>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Metadata>() } }
};

// understudy::cgroup::Output
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Output) {  } }
    { fn field(value: understudy::cgroup::Output) { exactly::<&std::process::ExitStatus>(&value.status); } }
    { fn field(value: understudy::cgroup::Output) { exactly::<&std::vec::Vec<u8>>(&value.stdout); } }
    { fn field(value: understudy::cgroup::Output) { exactly::<&std::vec::Vec<u8>>(&value.stderr); } }
    { fn field(value: understudy::cgroup::Output) { exactly::<&understudy::cgroup::Cgroupfs>(&value.cgroupfs); } }
    { fn field(value: understudy::cgroup::Output) { exactly::<&std::vec::Vec<std::string::String>>(&value.trace); } }
    { fn field(value: understudy::cgroup::Output) { exactly::<&std::vec::Vec<std::string::String>>(&value.warnings); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Output>() } }
};

// understudy::cgroup::Pid
#[rustfmt::skip]
const _: () = {
    { fn alias(value: understudy::cgroup::Pid) -> u32 { exactly(value) } }
};

// understudy::cgroup::Refusal
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Refusal) {  } }
    { fn field(value: understudy::cgroup::Refusal) { exactly::<&understudy::cgroup::Errno>(&value.errno); } }
    { fn field(value: understudy::cgroup::Refusal) { exactly::<&&'static str>(&value.reason); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::error::Error>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::cgroup::Refusal>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::From<understudy::cgroup::Refusal>>() {  } required::<std::io::Error>() } }
};

// understudy::cgroup::Stage
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::Stage) {  } }
    { fn duty<'this>(a0: &'this understudy::cgroup::Stage) -> understudy::cgroup::Duty { exactly(<understudy::cgroup::Stage>::duty(a0)) } }
    { fn cgroup<'this>(a0: &'this understudy::cgroup::Stage) -> std::path::PathBuf { exactly(<understudy::cgroup::Stage>::cgroup(a0)) } }
    { fn world<'this>(a0: &'this understudy::cgroup::Stage) -> &'this understudy::cgroup::World { exactly(<understudy::cgroup::Stage>::world(a0)) } }
    { fn pid<'this>(a0: &'this understudy::cgroup::Stage) -> understudy::cgroup::Pid { exactly(<understudy::cgroup::Stage>::pid(a0)) } }
    { fn metadata<'this>(a0: &'this mut understudy::cgroup::Stage, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<understudy::cgroup::Metadata, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::metadata(a0, a1)) } }
    { fn read_dir<'this>(a0: &'this mut understudy::cgroup::Stage, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<std::vec::Vec<understudy::cgroup::Entry>, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::read_dir(a0, a1)) } }
    { fn mkdir<'this>(a0: &'this mut understudy::cgroup::Stage, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::mkdir(a0, a1)) } }
    { fn rmdir<'this>(a0: &'this mut understudy::cgroup::Stage, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::rmdir(a0, a1)) } }
    { fn open<'this>(a0: &'this mut understudy::cgroup::Stage, a1: impl std::convert::AsRef<std::path::Path>, a2: understudy::cgroup::Access) -> std::result::Result<understudy::cgroup::Handle, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::open(a0, a1, a2)) } }
    { fn read_from<'this>(a0: &'this mut understudy::cgroup::Stage, a1: understudy::cgroup::Handle, a2: usize) -> std::result::Result<std::vec::Vec<u8>, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::read_from(a0, a1, a2)) } }
    { fn write_to<'this>(a0: &'this mut understudy::cgroup::Stage, a1: understudy::cgroup::Handle, a2: impl std::convert::AsRef<[u8]>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::write_to(a0, a1, a2)) } }
    { fn seek<'this>(a0: &'this mut understudy::cgroup::Stage, a1: understudy::cgroup::Handle, a2: u32) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::seek(a0, a1, a2)) } }
    { fn poll<'this>(a0: &'this mut understudy::cgroup::Stage, a1: understudy::cgroup::Handle) -> std::result::Result<bool, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::poll(a0, a1)) } }
    { fn kill<'this>(a0: &'this mut understudy::cgroup::Stage, a1: understudy::cgroup::Pid) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::kill(a0, a1)) } }
    { fn close<'this>(a0: &'this mut understudy::cgroup::Stage, a1: understudy::cgroup::Handle) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::close(a0, a1)) } }
    { fn proc_pid_cgroup<'this>(a0: &'this mut understudy::cgroup::Stage, a1: understudy::cgroup::Pid) -> std::result::Result<std::vec::Vec<u8>, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::proc_pid_cgroup(a0, a1)) } }
    { fn sleep<'this>(a0: &'this mut understudy::cgroup::Stage) { exactly(<understudy::cgroup::Stage>::sleep(a0)) } }
    { fn read_to_string<'this>(a0: &'this mut understudy::cgroup::Stage, a1: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<std::string::String, understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::read_to_string(a0, a1)) } }
    { fn write<'this>(a0: &'this mut understudy::cgroup::Stage, a1: impl std::convert::AsRef<std::path::Path>, a2: impl std::convert::AsRef<[u8]>) -> std::result::Result<(), understudy::cgroup::Refusal> { exactly(<understudy::cgroup::Stage>::write(a0, a1, a2)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Stage>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Stage>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Stage>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Stage>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Stage>() } }
};

// understudy::cgroup::Step
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::cgroup::Step) { if let understudy::cgroup::Step::Freeze(f0) = value { exactly::<&understudy::cgroup::Pid>(&f0); let _: understudy::cgroup::Step = understudy::cgroup::Step::Freeze(f0); } } }
    { fn variant(value: understudy::cgroup::Step) { if let understudy::cgroup::Step::Thaw(f0) = value { exactly::<&understudy::cgroup::Pid>(&f0); let _: understudy::cgroup::Step = understudy::cgroup::Step::Thaw(f0); } } }
    { fn variant(value: understudy::cgroup::Step) { if let understudy::cgroup::Step::BeginExit(f0) = value { exactly::<&understudy::cgroup::Pid>(&f0); let _: understudy::cgroup::Step = understudy::cgroup::Step::BeginExit(f0); } } }
    { fn variant(value: understudy::cgroup::Step) { if let understudy::cgroup::Step::FinishExit(f0) = value { exactly::<&understudy::cgroup::Pid>(&f0); let _: understudy::cgroup::Step = understudy::cgroup::Step::FinishExit(f0); } } }
    { fn variant(value: understudy::cgroup::Step) { if let understudy::cgroup::Step::Offline(f0) = value { exactly::<&understudy::cgroup::CgroupId>(&f0); let _: understudy::cgroup::Step = understudy::cgroup::Step::Offline(f0); } } }
    { fn variant(value: understudy::cgroup::Step) { if let understudy::cgroup::Step::Release(f0) = value { exactly::<&understudy::cgroup::CgroupId>(&f0); let _: understudy::cgroup::Step = understudy::cgroup::Step::Release(f0); } } }
    { fn variant(value: understudy::cgroup::Step) { if let understudy::cgroup::Step::ForgetLists(f0) = value { exactly::<&understudy::cgroup::CgroupId>(&f0); let _: understudy::cgroup::Step = understudy::cgroup::Step::ForgetLists(f0); } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialOrd>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Ord>() {  } required::<understudy::cgroup::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::Step>() } }
};

// understudy::cgroup::TaskState
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::cgroup::TaskState) { if let understudy::cgroup::TaskState::Running = value { let _: understudy::cgroup::TaskState = understudy::cgroup::TaskState::Running; } } }
    { fn variant(value: understudy::cgroup::TaskState) { if let understudy::cgroup::TaskState::Frozen = value { let _: understudy::cgroup::TaskState = understudy::cgroup::TaskState::Frozen; } } }
    { fn variant(value: understudy::cgroup::TaskState) { if let understudy::cgroup::TaskState::Dying = value { let _: understudy::cgroup::TaskState = understudy::cgroup::TaskState::Dying; } } }
    { fn variant(value: understudy::cgroup::TaskState) { if let understudy::cgroup::TaskState::Zombie = value { let _: understudy::cgroup::TaskState = understudy::cgroup::TaskState::Zombie; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::TaskState>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::TaskState>() } }
};

// understudy::cgroup::World
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::cgroup::World) {  } }
    { fn kernel(a0: understudy::cgroup::World, a1: understudy::cgroup::Kernel) -> understudy::cgroup::World { exactly(<understudy::cgroup::World>::kernel(a0, a1)) } }
    { fn layout(a0: understudy::cgroup::World, a1: understudy::cgroup::Layout) -> understudy::cgroup::World { exactly(<understudy::cgroup::World>::layout(a0, a1)) } }
    { fn cpus(a0: understudy::cgroup::World, a1: u16) -> understudy::cgroup::World { exactly(<understudy::cgroup::World>::cpus(a0, a1)) } }
    { fn disk(a0: understudy::cgroup::World, a1: u32, a2: u32) -> understudy::cgroup::World { exactly(<understudy::cgroup::World>::disk(a0, a1, a2)) } }
    { fn kernel_version<'this>(a0: &'this understudy::cgroup::World) -> understudy::cgroup::Kernel { exactly(<understudy::cgroup::World>::kernel_version(a0)) } }
    { fn layout_kind<'this>(a0: &'this understudy::cgroup::World) -> understudy::cgroup::Layout { exactly(<understudy::cgroup::World>::layout_kind(a0)) } }
    { fn cpu_count<'this>(a0: &'this understudy::cgroup::World) -> u16 { exactly(<understudy::cgroup::World>::cpu_count(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::cgroup::World>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::cgroup::World>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::cgroup::World>() } }
};

// understudy::cgroup::subject
#[rustfmt::skip]
const _: () = {
    { fn subject(a0: &str, a1: understudy::cgroup::Duty, a2: impl std::ops::FnMut(&mut understudy::cgroup::Stage) -> bool + std::marker::Send + 'static) -> understudy::Subject<understudy::cgroup::Cgroups> { exactly(understudy::cgroup::subject(a0, a1, a2)) } }
};

// understudy::frames::Arch
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::frames::Arch) { if let understudy::frames::Arch::Aarch64 = value { let _: understudy::frames::Arch = understudy::frames::Arch::Aarch64; } } }
    { fn variant(value: understudy::frames::Arch) { if let understudy::frames::Arch::Arm = value { let _: understudy::frames::Arch = understudy::frames::Arch::Arm; } } }
    { fn variant(value: understudy::frames::Arch) { if let understudy::frames::Arch::X86_64 = value { let _: understudy::frames::Arch = understudy::frames::Arch::X86_64; } } }
    { fn word_size(a0: understudy::frames::Arch) -> u64 { exactly(<understudy::frames::Arch>::word_size(a0)) } }
    { fn code_address(a0: understudy::frames::Arch, a1: u64) -> u64 { exactly(<understudy::frames::Arch>::code_address(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::hash::Hash>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Arch>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Arch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::frames::Arch>() } }
};

// understudy::frames::Backtrace
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Backtrace) {  } }
    { fn field(value: understudy::frames::Backtrace) { exactly::<&std::vec::Vec<u64>>(&value.callers); } }
    { fn field(value: understudy::frames::Backtrace) { exactly::<&bool>(&value.unsure); } }
    { fn new(a0: impl std::iter::IntoIterator<Item = u64>) -> understudy::frames::Backtrace { exactly(<understudy::frames::Backtrace>::new(a0)) } }
    { fn unsure(a0: understudy::frames::Backtrace) -> understudy::frames::Backtrace { exactly(<understudy::frames::Backtrace>::unsure(a0)) } }
    { fn restoring(a0: understudy::frames::Backtrace, a1: &str, a2: u64) -> understudy::frames::Backtrace { exactly(<understudy::frames::Backtrace>::restoring(a0, a1, a2)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Backtrace>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Backtrace>() } }
};

// understudy::frames::Caller
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Caller) {  } }
    { fn field(value: understudy::frames::Caller) { exactly::<&u64>(&value.pc); } }
    { fn field(value: understudy::frames::Caller) { exactly::<&u64>(&value.sp); } }
    { fn field(value: understudy::frames::Caller) { exactly::<&std::option::Option<understudy::frames::Layout>>(&value.record); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Caller>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Caller>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Caller>() } }
};

// understudy::frames::Corruption
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::frames::Corruption) { if let understudy::frames::Corruption::Cycle = value { let _: understudy::frames::Corruption = understudy::frames::Corruption::Cycle; } } }
    { fn variant(value: understudy::frames::Corruption) { if let understudy::frames::Corruption::Unmapped = value { let _: understudy::frames::Corruption = understudy::frames::Corruption::Unmapped; } } }
    { fn variant(value: understudy::frames::Corruption) { if let understudy::frames::Corruption::Misaligned = value { let _: understudy::frames::Corruption = understudy::frames::Corruption::Misaligned; } } }
    { fn variant(value: understudy::frames::Corruption) { if let understudy::frames::Corruption::MappingEnd = value { let _: understudy::frames::Corruption = understudy::frames::Corruption::MappingEnd; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Corruption>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Corruption>() } }
};

// understudy::frames::Frames
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Frames) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Frames>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Frames>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Frames>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Frames>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Frames>() } }
};

// understudy::frames::Layout
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::Aarch64 = value { let _: understudy::frames::Layout = understudy::frames::Layout::Aarch64; } } }
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::X86_64 = value { let _: understudy::frames::Layout = understudy::frames::Layout::X86_64; } } }
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::ArmGcc = value { let _: understudy::frames::Layout = understudy::frames::Layout::ArmGcc; } } }
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::ArmGccLeaf = value { let _: understudy::frames::Layout = understudy::frames::Layout::ArmGccLeaf; } } }
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::ArmClang = value { let _: understudy::frames::Layout = understudy::frames::Layout::ArmClang; } } }
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::Apcs = value { let _: understudy::frames::Layout = understudy::frames::Layout::Apcs; } } }
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::ThumbGcc = value { let _: understudy::frames::Layout = understudy::frames::Layout::ThumbGcc; } } }
    { fn variant(value: understudy::frames::Layout) { if let understudy::frames::Layout::ThumbClang = value { let _: understudy::frames::Layout = understudy::frames::Layout::ThumbClang; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Layout>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Layout>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Layout>() } }
};

// understudy::frames::Module
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Module) {  } }
    { fn field(value: understudy::frames::Module) { exactly::<&std::string::String>(&value.path); } }
    { fn field(value: understudy::frames::Module) { exactly::<&std::vec::Vec<u8>>(&value.image); } }
    { fn field(value: understudy::frames::Module) { exactly::<&u64>(&value.bias); } }
    { fn field(value: understudy::frames::Module) { exactly::<&u64>(&value.start); } }
    { fn field(value: understudy::frames::Module) { exactly::<&u64>(&value.end); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Module>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Module>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Module>() } }
};

// understudy::frames::Phase
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::frames::Phase) { if let understudy::frames::Phase::Prologue = value { let _: understudy::frames::Phase = understudy::frames::Phase::Prologue; } } }
    { fn variant(value: understudy::frames::Phase) { if let understudy::frames::Phase::Body = value { let _: understudy::frames::Phase = understudy::frames::Phase::Body; } } }
    { fn variant(value: understudy::frames::Phase) { if let understudy::frames::Phase::Epilogue = value { let _: understudy::frames::Phase = understudy::frames::Phase::Epilogue; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialOrd>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Ord>() {  } required::<understudy::frames::Phase>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Phase>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Phase>() } }
};

// understudy::frames::Program
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Program) {  } }
    { fn new(a0: impl std::convert::Into<std::path::PathBuf>) -> understudy::frames::Program { exactly(<understudy::frames::Program>::new(a0)) } }
    { fn args(a0: understudy::frames::Program, a1: impl std::iter::IntoIterator<Item = impl std::convert::Into<std::string::String>>) -> understudy::frames::Program { exactly(<understudy::frames::Program>::args(a0, a1)) } }
    { fn env(a0: understudy::frames::Program, a1: &str, a2: &str) -> understudy::frames::Program { exactly(<understudy::frames::Program>::env(a0, a1, a2)) } }
    { fn sysroot(a0: understudy::frames::Program, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::frames::Program { exactly(<understudy::frames::Program>::sysroot(a0, a1)) } }
    { fn function(a0: understudy::frames::Program, a1: &str) -> understudy::frames::Program { exactly(<understudy::frames::Program>::function(a0, a1)) } }
    { fn budget(a0: understudy::frames::Program, a1: u64) -> understudy::frames::Program { exactly(<understudy::frames::Program>::budget(a0, a1)) } }
    { fn subject(a0: understudy::frames::Program, a1: understudy::Subject<understudy::frames::Frames>) -> understudy::frames::Program { exactly(<understudy::frames::Program>::subject(a0, a1)) } }
    { fn timeout(a0: understudy::frames::Program, a1: std::time::Duration) -> understudy::frames::Program { exactly(<understudy::frames::Program>::timeout(a0, a1)) } }
    { fn baseline(a0: understudy::frames::Program, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::frames::Program { exactly(<understudy::frames::Program>::baseline(a0, a1)) } }
    { fn save(a0: understudy::frames::Program, a1: impl std::convert::Into<std::path::PathBuf>) -> understudy::frames::Program { exactly(<understudy::frames::Program>::save(a0, a1)) } }
    { fn run(a0: understudy::frames::Program) -> std::result::Result<understudy::Report, understudy::Error> { exactly(<understudy::frames::Program>::run(a0)) } }
    { fn assert_clean(a0: understudy::frames::Program) { exactly(<understudy::frames::Program>::assert_clean(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Program>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Program>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Program>() } }
};

// understudy::frames::Registers
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Registers) {  } }
    { fn field(value: understudy::frames::Registers) { exactly::<&understudy::frames::Arch>(&value.arch); } }
    { fn field(value: understudy::frames::Registers) { exactly::<&u64>(&value.pc); } }
    { fn field(value: understudy::frames::Registers) { exactly::<&bool>(&value.thumb); } }
    { fn sp<'this>(a0: &'this understudy::frames::Registers) -> u64 { exactly(<understudy::frames::Registers>::sp(a0)) } }
    { fn fp<'this>(a0: &'this understudy::frames::Registers) -> u64 { exactly(<understudy::frames::Registers>::fp(a0)) } }
    { fn lr<'this>(a0: &'this understudy::frames::Registers) -> std::option::Option<u64> { exactly(<understudy::frames::Registers>::lr(a0)) } }
    { fn named<'this>(a0: &'this understudy::frames::Registers, a1: &str) -> std::option::Option<u64> { exactly(<understudy::frames::Registers>::named(a0, a1)) } }
    { fn numbered<'this>(a0: &'this understudy::frames::Registers, a1: u16) -> std::option::Option<u64> { exactly(<understudy::frames::Registers>::numbered(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Registers>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Registers>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Registers>() } }
};

// understudy::frames::Sample
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Sample) {  } }
    { fn field(value: understudy::frames::Sample) { exactly::<&understudy::frames::Registers>(&value.registers); } }
    { fn field(value: understudy::frames::Sample) { exactly::<&bool>(&value.compat); } }
    { fn field(value: understudy::frames::Sample) { exactly::<&understudy::frames::Stack>(&value.stack); } }
    { fn field(value: understudy::frames::Sample) { exactly::<&std::sync::Arc<[understudy::frames::Module]>>(&value.modules); } }
    { fn field(value: understudy::frames::Sample) { exactly::<&usize>(&value.depth_max); } }
    { fn field(value: understudy::frames::Sample) { exactly::<&understudy::frames::Truth>(&value.truth); } }
    { fn arch<'this>(a0: &'this understudy::frames::Sample) -> understudy::frames::Arch { exactly(<understudy::frames::Sample>::arch(a0)) } }
    { fn word<'this>(a0: &'this understudy::frames::Sample, a1: u64) -> std::option::Option<u64> { exactly(<understudy::frames::Sample>::word(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Sample>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Sample>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Sample>() } }
};

// understudy::frames::Stack
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Stack) {  } }
    { fn field(value: understudy::frames::Stack) { exactly::<&u64>(&value.address); } }
    { fn field(value: understudy::frames::Stack) { exactly::<&std::vec::Vec<u8>>(&value.bytes); } }
    { fn contains<'this>(a0: &'this understudy::frames::Stack, a1: u64) -> bool { exactly(<understudy::frames::Stack>::contains(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Stack>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Stack>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Stack>() } }
};

// understudy::frames::Truth
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::frames::Truth) {  } }
    { fn field(value: understudy::frames::Truth) { exactly::<&std::vec::Vec<understudy::frames::Caller>>(&value.callers); } }
    { fn field(value: understudy::frames::Truth) { exactly::<&bool>(&value.goes_on); } }
    { fn field(value: understudy::frames::Truth) { exactly::<&std::option::Option<understudy::frames::Corruption>>(&value.corruption); } }
    { fn field(value: understudy::frames::Truth) { exactly::<&std::option::Option<understudy::frames::Phase>>(&value.phase); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::frames::Truth>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::frames::Truth>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::frames::Truth>() } }
};

// understudy::frames::elf
#[rustfmt::skip]
const _: () = {
    { fn elf(a0: &understudy::frames::Module) -> std::io::Result<std::borrow::Cow<'_, [u8]>> { exactly(understudy::frames::elf(a0)) } }
};

// understudy::frames::subject
#[rustfmt::skip]
const _: () = {
    { fn subject<R>(a0: &str, a1: impl std::ops::FnMut(&understudy::frames::Sample) -> R + std::marker::Send + 'static) -> understudy::Subject<understudy::frames::Frames> where R: std::convert::Into<understudy::Reply<understudy::frames::Backtrace>> { exactly(understudy::frames::subject::<R>(a0, a1)) } }
};

// understudy::gds::Answer
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Answer) {  } }
    { fn field(value: understudy::gds::Answer) { exactly::<&std::option::Option<understudy::gds::Value>>(&value.value); } }
    { fn field(value: understudy::gds::Answer) { exactly::<&bool>(&value.reads_outside); } }
    { fn field(value: understudy::gds::Answer) { exactly::<&u32>(&value.libraries_open); } }
    { fn digest(a0: impl std::convert::AsRef<[u8]>) -> understudy::gds::Answer { exactly(<understudy::gds::Answer>::digest(a0)) } }
    { fn text(a0: impl std::convert::Into<std::string::String>) -> understudy::gds::Answer { exactly(<understudy::gds::Answer>::text(a0)) } }
    { fn number(a0: u64) -> understudy::gds::Answer { exactly(<understudy::gds::Answer>::number(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Answer>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Answer>() } }
    { fn implements<'de>() where for<'any> understudy::gds::Answer: std::default::Default { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() where for<'any> understudy::gds::Answer: std::default::Default {  } required::<understudy::gds::Answer>() } }
};

// understudy::gds::Case
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Case) {  } }
    { fn task<'this>(a0: &'this understudy::gds::Case) -> std::option::Option<&'this understudy::gds::Task> { exactly(<understudy::gds::Case>::task(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Case>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::Case>() } }
};

// understudy::gds::Command
#[rustfmt::skip]
const _: () = {
    { fn alias(value: understudy::gds::Command) -> understudy::Command<understudy::gds::Machine> { exactly(value) } }
};

// understudy::gds::Crypto
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Crypto) {  } }
    { fn field(value: understudy::gds::Crypto) { exactly::<&understudy::gds::Library>(&value.library); } }
    { fn field(value: understudy::gds::Crypto) { exactly::<&std::option::Option<understudy::gds::Library>>(&value.earlier); } }
    { fn field(value: understudy::gds::Crypto) { exactly::<&bool>(&value.overlapped); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Crypto>() } }
    { fn implements<'de>() where for<'any> understudy::gds::Crypto: std::default::Default { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() where for<'any> understudy::gds::Crypto: std::default::Default {  } required::<understudy::gds::Crypto>() } }
};

// understudy::gds::CryptoFault
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::gds::CryptoFault) { if let understudy::gds::CryptoFault::Missing(f0) = value { exactly::<&std::string::String>(&f0); let _: understudy::gds::CryptoFault = understudy::gds::CryptoFault::Missing(f0); } } }
    { fn variant(value: understudy::gds::CryptoFault) { if let understudy::gds::CryptoFault::NoContext = value { let _: understudy::gds::CryptoFault = understudy::gds::CryptoFault::NoContext; } } }
    { fn variant(value: understudy::gds::CryptoFault) { if let understudy::gds::CryptoFault::Refuses = value { let _: understudy::gds::CryptoFault = understudy::gds::CryptoFault::Refuses; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::CryptoFault>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::CryptoFault>() } }
};

// understudy::gds::Device
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Device) {  } }
    { fn copy<'this>(a0: &'this mut understudy::gds::Device, a1: u64, a2: &mut [u8]) -> std::result::Result<(), i32> { exactly(<understudy::gds::Device>::copy(a0, a1, a2)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Device>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Device>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Device>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Device>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Device>() } }
};

// understudy::gds::DeviceDigest
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::DeviceDigest) {  } }
    { fn field(value: understudy::gds::DeviceDigest) { exactly::<&u64>(&value.len); } }
    { fn field(value: understudy::gds::DeviceDigest) { exactly::<&u64>(&value.offset); } }
    { fn field(value: understudy::gds::DeviceDigest) { exactly::<&u64>(&value.bytes); } }
    { fn field(value: understudy::gds::DeviceDigest) { exactly::<&std::option::Option<u64>>(&value.failing_byte); } }
    { fn field(value: understudy::gds::DeviceDigest) { exactly::<&understudy::gds::Crypto>(&value.crypto); } }
    { fn with_device<'this, D>(a0: &'this understudy::gds::DeviceDigest, a1: impl std::ops::FnOnce(&mut understudy::gds::Device) -> std::option::Option<D>) -> understudy::gds::Answer where D: std::convert::AsRef<[u8]> { exactly(<understudy::gds::DeviceDigest>::with_device::<D>(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::DeviceDigest>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::DeviceDigest>() } }
};

// understudy::gds::ErrorForm
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::gds::ErrorForm) { if let understudy::gds::ErrorForm::Negated = value { let _: understudy::gds::ErrorForm = understudy::gds::ErrorForm::Negated; } } }
    { fn variant(value: understudy::gds::ErrorForm) { if let understudy::gds::ErrorForm::Errno = value { let _: understudy::gds::ErrorForm = understudy::gds::ErrorForm::Errno; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::ErrorForm>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::ErrorForm>() } }
};

// understudy::gds::Explore
#[rustfmt::skip]
const _: () = {
    { fn alias(value: understudy::gds::Explore) -> understudy::Explore<understudy::gds::Machine> { exactly(value) } }
};

// understudy::gds::FileDigest
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::FileDigest) {  } }
    { fn field(value: understudy::gds::FileDigest) { exactly::<&std::option::Option<u64>>(&value.len); } }
    { fn field(value: understudy::gds::FileDigest) { exactly::<&u64>(&value.bytes); } }
    { fn field(value: understudy::gds::FileDigest) { exactly::<&std::option::Option<understudy::gds::ReadFault>>(&value.fault); } }
    { fn field(value: understudy::gds::FileDigest) { exactly::<&understudy::gds::Crypto>(&value.crypto); } }
    { fn open<'this>(a0: &'this understudy::gds::FileDigest) -> std::io::Result<understudy::gds::SimulatedFile> { exactly(<understudy::gds::FileDigest>::open(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::FileDigest>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::FileDigest>() } }
};

// understudy::gds::Gds
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Gds) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Gds>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Gds>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Gds>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Gds>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Gds>() } }
};

// understudy::gds::Library
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Library) {  } }
    { fn field(value: understudy::gds::Library) { exactly::<&understudy::gds::Release>(&value.release); } }
    { fn field(value: understudy::gds::Library) { exactly::<&std::option::Option<understudy::gds::CryptoFault>>(&value.fault); } }
    { fn new(a0: understudy::gds::Release, a1: std::option::Option<understudy::gds::CryptoFault>) -> understudy::gds::Library { exactly(<understudy::gds::Library>::new(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Library>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Library>() } }
    { fn implements<'de>() where for<'any> understudy::gds::Library: std::default::Default { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() where for<'any> understudy::gds::Library: std::default::Default {  } required::<understudy::gds::Library>() } }
};

// understudy::gds::Machine
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Machine) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Machine>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Machine>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::Machine>() } }
};

// understudy::gds::Misuse
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Misuse) {  } }
    { fn field(value: understudy::gds::Misuse) { exactly::<&std::string::String>(&value.rule); } }
    { fn field(value: understudy::gds::Misuse) { exactly::<&std::string::String>(&value.summary); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Misuse>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Misuse>() } }
};

// understudy::gds::Output
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Output) {  } }
    { fn field(value: understudy::gds::Output) { exactly::<&std::process::ExitStatus>(&value.status); } }
    { fn field(value: understudy::gds::Output) { exactly::<&std::vec::Vec<u8>>(&value.stdout); } }
    { fn field(value: understudy::gds::Output) { exactly::<&std::vec::Vec<u8>>(&value.stderr); } }
    { fn field(value: understudy::gds::Output) { exactly::<&std::vec::Vec<understudy::gds::Misuse>>(&value.misuses); } }
    { fn field(value: understudy::gds::Output) { exactly::<&std::vec::Vec<std::string::String>>(&value.trace); } }
    { fn field(value: understudy::gds::Output) { exactly::<&std::vec::Vec<std::string::String>>(&value.warnings); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Output>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Output>() } }
};

// understudy::gds::ReadFault
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::gds::ReadFault) { if let understudy::gds::ReadFault::Short(f0) = value { exactly::<&u64>(&f0); let _: understudy::gds::ReadFault = understudy::gds::ReadFault::Short(f0); } } }
    { fn variant(value: understudy::gds::ReadFault) { if let understudy::gds::ReadFault::Truncated(f0) = value { exactly::<&u64>(&f0); let _: understudy::gds::ReadFault = understudy::gds::ReadFault::Truncated(f0); } } }
    { fn variant(value: understudy::gds::ReadFault) { if let understudy::gds::ReadFault::Error(f0) = value { exactly::<&u64>(&f0); let _: understudy::gds::ReadFault = understudy::gds::ReadFault::Error(f0); } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::ReadFault>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::ReadFault>() } }
};

// understudy::gds::Release
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::gds::Release) { if let understudy::gds::Release::V3 = value { let _: understudy::gds::Release = understudy::gds::Release::V3; } } }
    { fn variant(value: understudy::gds::Release) { if let understudy::gds::Release::V1_1 = value { let _: understudy::gds::Release = understudy::gds::Release::V1_1; } } }
    { fn variant(value: understudy::gds::Release) { if let understudy::gds::Release::V1_0 = value { let _: understudy::gds::Release = understudy::gds::Release::V1_0; } } }
    { fn variant(value: understudy::gds::Release) { if let understudy::gds::Release::Absent = value { let _: understudy::gds::Release = understudy::gds::Release::Absent; } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Release>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Release>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::Release>() } }
};

// understudy::gds::Response
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::Response) {  } }
    { fn answer<'this>(a0: &'this understudy::gds::Response) -> std::option::Option<&'this understudy::gds::Answer> { exactly(<understudy::gds::Response>::answer(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Response>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::From<understudy::gds::Answer>>() {  } required::<understudy::gds::Response>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::From<understudy::gds::Response>>() {  } required::<understudy::gds::Answer>() } }
};

// understudy::gds::SimulatedFile
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::gds::SimulatedFile) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::SimulatedFile>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::SimulatedFile>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::SimulatedFile>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::SimulatedFile>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::SimulatedFile>() } }
    { fn implements() { fn required<Subject: ?Sized + std::io::Read>() {  } required::<understudy::gds::SimulatedFile>() } }
    { fn implements() { fn required<Subject: ?Sized + std::io::Seek>() {  } required::<understudy::gds::SimulatedFile>() } }
};

// understudy::gds::Task
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::FileDigest(f0) = value { exactly::<&understudy::gds::FileDigest>(&f0); let _: understudy::gds::Task = understudy::gds::Task::FileDigest(f0); } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::DeviceDigest(f0) = value { exactly::<&understudy::gds::DeviceDigest>(&f0); let _: understudy::gds::Task = understudy::gds::Task::DeviceDigest(f0); } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::PrintDigest(f0) = value { exactly::<&std::vec::Vec<u8>>(&f0); let _: understudy::gds::Task = understudy::gds::Task::PrintDigest(f0); } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::FileSize(f0) = value { exactly::<&std::option::Option<u64>>(&f0); let _: understudy::gds::Task = understudy::gds::Task::FileSize(f0); } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::RandomOffsets(f0) = value { exactly::<&u64>(&f0); let _: understudy::gds::Task = understudy::gds::Task::RandomOffsets(f0); } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::DescribeResult { result: fresult, errno: ferrno } = value { exactly::<&i64>(&fresult); exactly::<&i32>(&ferrno); let _: understudy::gds::Task = understudy::gds::Task::DescribeResult { result: fresult, errno: ferrno }; } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::DescribeStatus { code: fcode, cuda: fcuda } = value { exactly::<&i32>(&fcode); exactly::<&i32>(&fcuda); let _: understudy::gds::Task = understudy::gds::Task::DescribeStatus { code: fcode, cuda: fcuda }; } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::DescribeCuda { code: fcode, driver: fdriver } = value { exactly::<&i32>(&fcode); exactly::<&bool>(&fdriver); let _: understudy::gds::Task = understudy::gds::Task::DescribeCuda { code: fcode, driver: fdriver }; } } }
    { fn variant(value: understudy::gds::Task) { if let understudy::gds::Task::CheckCall { code: fcode, driver: fdriver } = value { exactly::<&i32>(&fcode); exactly::<&bool>(&fdriver); let _: understudy::gds::Task = understudy::gds::Task::CheckCall { code: fcode, driver: fdriver }; } } }
    { fn name<'this>(a0: &'this understudy::gds::Task) -> &'static str { exactly(<understudy::gds::Task>::name(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Task>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::Task>() } }
};

// understudy::gds::Value
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::gds::Value) { if let understudy::gds::Value::Number(f0) = value { exactly::<&u64>(&f0); let _: understudy::gds::Value = understudy::gds::Value::Number(f0); } } }
    { fn variant(value: understudy::gds::Value) { if let understudy::gds::Value::Text(f0) = value { exactly::<&std::string::String>(&f0); let _: understudy::gds::Value = understudy::gds::Value::Text(f0); } } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::gds::Value>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::gds::Value>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::gds::Value>() } }
};

// understudy::gds::subject
#[rustfmt::skip]
const _: () = {
    { fn subject<R>(a0: &str, a1: impl std::ops::FnMut(&understudy::gds::Task) -> R + std::marker::Send + 'static) -> understudy::Subject<understudy::gds::Gds> where R: std::convert::Into<understudy::Reply<understudy::gds::Answer>> { exactly(understudy::gds::subject::<R>(a0, a1)) } }
};

// understudy::gds::write_sdk
#[rustfmt::skip]
const _: () = {
    { fn write_sdk(a0: impl std::convert::AsRef<std::path::Path>) -> std::result::Result<(), understudy::Error> { exactly(understudy::gds::write_sdk(a0)) } }
};

// understudy::patch::Abi
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::I386 = value { let _: understudy::patch::Abi = understudy::patch::Abi::I386; } } }
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::I386Regparm3 = value { let _: understudy::patch::Abi = understudy::patch::Abi::I386Regparm3; } } }
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::X86_64 = value { let _: understudy::patch::Abi = understudy::patch::Abi::X86_64; } } }
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::Aarch64 = value { let _: understudy::patch::Abi = understudy::patch::Abi::Aarch64; } } }
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::Ppc32 = value { let _: understudy::patch::Abi = understudy::patch::Abi::Ppc32; } } }
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::Ppc64ElfV1 = value { let _: understudy::patch::Abi = understudy::patch::Abi::Ppc64ElfV1; } } }
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::Ppc64ElfV2 = value { let _: understudy::patch::Abi = understudy::patch::Abi::Ppc64ElfV2; } } }
    { fn variant(value: understudy::patch::Abi) { if let understudy::patch::Abi::Riscv64 = value { let _: understudy::patch::Abi = understudy::patch::Abi::Riscv64; } } }
    { const _: &[understudy::patch::Abi] = <understudy::patch::Abi>::ALL; }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialOrd>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Ord>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::patch::Abi>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::From<understudy::patch::Abi>>() {  } required::<&str>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Display>() {  } required::<understudy::patch::Abi>() } }
    { fn implements() { fn required<Subject: ?Sized + std::convert::TryFrom<std::string::String, Error = std::string::String>>() {  } required::<understudy::patch::Abi>() } }
};

// understudy::patch::Case
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::patch::Case) {  } }
    { fn field(value: understudy::patch::Case) { exactly::<&std::string::String>(&value.name); } }
    { fn field(value: understudy::patch::Case) { exactly::<&understudy::patch::Abi>(&value.abi); } }
    { fn field(value: understudy::patch::Case) { exactly::<&u64>(&value.site); } }
    { fn field(value: understudy::patch::Case) { exactly::<&u64>(&value.hook); } }
    { fn field(value: understudy::patch::Case) { exactly::<&understudy::patch::Context>(&value.context); } }
    { fn field(value: understudy::patch::Case) { exactly::<&std::vec::Vec<u8>>(&value.patch); } }
    { fn site_code<'this>(a0: &'this understudy::patch::Case) -> std::vec::Vec<u8> { exactly(<understudy::patch::Case>::site_code(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::patch::Case>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::patch::Case>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::patch::Case>() } }
};

// understudy::patch::Context
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::patch::Context) {  } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::option::Option<u64>>(&value.site_len); } }
    { fn field(value: understudy::patch::Context) { exactly::<&bool>(&value.cet); } }
    { fn field(value: understudy::patch::Context) { exactly::<&bool>(&value.bti); } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::vec::Vec<u8>>(&value.site_prologue); } }
    { fn field(value: understudy::patch::Context) { exactly::<&u64>(&value.site_local_entry); } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::option::Option<u64>>(&value.site_toc); } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::vec::Vec<u8>>(&value.hook_prologue); } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::option::Option<u64>>(&value.hook_toc); } }
    { fn field(value: understudy::patch::Context) { exactly::<&bool>(&value.hook_global_entry); } }
    { fn field(value: understudy::patch::Context) { exactly::<&u64>(&value.hook_local_entry); } }
    { fn field(value: understudy::patch::Context) { exactly::<&u64>(&value.hook_sled); } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::option::Option<u32>>(&value.allocations); } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::vec::Vec<u8>>(&value.site_code); } }
    { fn field(value: understudy::patch::Context) { exactly::<&bool>(&value.keep_original); } }
    { fn field(value: understudy::patch::Context) { exactly::<&std::option::Option<understudy::patch::Task>>(&value.live); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::patch::Context>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::patch::Context>() } }
    { fn implements<'de>() where for<'any> understudy::patch::Context: std::default::Default { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() where for<'any> understudy::patch::Context: std::default::Default {  } required::<understudy::patch::Context>() } }
};

// understudy::patch::PATCHER_TOC
#[rustfmt::skip]
const _: () = {
    { const _: u64 = understudy::patch::PATCHER_TOC; }
};

// understudy::patch::Patch
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::patch::Patch) {  } }
    { fn new(a0: u64, a1: impl std::convert::Into<std::vec::Vec<u8>>) -> understudy::patch::Patch { exactly(<understudy::patch::Patch>::new(a0, a1)) } }
    { fn and(a0: understudy::patch::Patch, a1: u64, a2: impl std::convert::Into<std::vec::Vec<u8>>) -> understudy::patch::Patch { exactly(<understudy::patch::Patch>::and(a0, a1, a2)) } }
    { fn allocating(a0: understudy::patch::Patch, a1: u64, a2: impl std::convert::Into<std::vec::Vec<u8>>) -> understudy::patch::Patch { exactly(<understudy::patch::Patch>::allocating(a0, a1, a2)) } }
    { fn with_original(a0: understudy::patch::Patch, a1: u64) -> understudy::patch::Patch { exactly(<understudy::patch::Patch>::with_original(a0, a1)) } }
    { fn by_steps(a0: impl std::iter::IntoIterator<Item = understudy::patch::Step>) -> understudy::patch::Patch { exactly(<understudy::patch::Patch>::by_steps(a0)) } }
    { fn writes<'this>(a0: &'this understudy::patch::Patch) -> &'this [understudy::patch::Write] { exactly(<understudy::patch::Patch>::writes(a0)) } }
    { fn allocated<'this>(a0: &'this understudy::patch::Patch) -> &'this [understudy::patch::Write] { exactly(<understudy::patch::Patch>::allocated(a0)) } }
    { fn original<'this>(a0: &'this understudy::patch::Patch) -> std::option::Option<u64> { exactly(<understudy::patch::Patch>::original(a0)) } }
    { fn steps<'this>(a0: &'this understudy::patch::Patch) -> std::option::Option<&'this [understudy::patch::Step]> { exactly(<understudy::patch::Patch>::steps(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::default::Default>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::patch::Patch>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::patch::Patch>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::patch::Patch>() } }
};

// understudy::patch::Patching
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::patch::Patching) {  } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Patching>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Patching>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Patching>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Patching>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Patching>() } }
};

// understudy::patch::Step
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::Protect { address: faddress, len: flen, writable: fwritable, executable: fexecutable } = value { exactly::<&u64>(&faddress); exactly::<&u64>(&flen); exactly::<&bool>(&fwritable); exactly::<&bool>(&fexecutable); let _: understudy::patch::Step = understudy::patch::Step::Protect { address: faddress, len: flen, writable: fwritable, executable: fexecutable }; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::ProtectFails = value { let _: understudy::patch::Step = understudy::patch::Step::ProtectFails; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::Store(f0) = value { exactly::<&understudy::patch::Write>(&f0); let _: understudy::patch::Step = understudy::patch::Step::Store(f0); } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::Flush { address: faddress, len: flen } = value { exactly::<&u64>(&faddress); exactly::<&u64>(&flen); let _: understudy::patch::Step = understudy::patch::Step::Flush { address: faddress, len: flen }; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::Wait = value { let _: understudy::patch::Step = understudy::patch::Step::Wait; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::CatchTraps = value { let _: understudy::patch::Step = understudy::patch::Step::CatchTraps; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::StopThreads = value { let _: understudy::patch::Step = understudy::patch::Step::StopThreads; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::ResumeThreads = value { let _: understudy::patch::Step = understudy::patch::Step::ResumeThreads; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::Succeeds = value { let _: understudy::patch::Step = understudy::patch::Step::Succeeds; } } }
    { fn variant(value: understudy::patch::Step) { if let understudy::patch::Step::Fails = value { let _: understudy::patch::Step = understudy::patch::Step::Fails; } } }
    { fn store(a0: u64, a1: impl std::convert::Into<std::vec::Vec<u8>>) -> understudy::patch::Step { exactly(<understudy::patch::Step>::store(a0, a1)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::patch::Step>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::patch::Step>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::patch::Step>() } }
};

// understudy::patch::Task
#[rustfmt::skip]
const _: () = {
    { fn variant(value: understudy::patch::Task) { if let understudy::patch::Task::Patch = value { let _: understudy::patch::Task = understudy::patch::Task::Patch; } } }
    { fn variant(value: understudy::patch::Task) { if let understudy::patch::Task::UnprotectFails = value { let _: understudy::patch::Task = understudy::patch::Task::UnprotectFails; } } }
    { fn variant(value: understudy::patch::Task) { if let understudy::patch::Task::ReprotectFails = value { let _: understudy::patch::Task = understudy::patch::Task::ReprotectFails; } } }
    { fn variant(value: understudy::patch::Task) { if let understudy::patch::Task::Twice = value { let _: understudy::patch::Task = understudy::patch::Task::Twice; } } }
    { fn variant(value: understudy::patch::Task) { if let understudy::patch::Task::Restore = value { let _: understudy::patch::Task = understudy::patch::Task::Restore; } } }
    { fn variant(value: understudy::patch::Task) { if let understudy::patch::Task::UnknownSymbol = value { let _: understudy::patch::Task = understudy::patch::Task::UnknownSymbol; } } }
    { fn failing_protect(a0: understudy::patch::Task) -> std::option::Option<u32> { exactly(<understudy::patch::Task>::failing_protect(a0)) } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Copy>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::patch::Task>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::patch::Task>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::patch::Task>() } }
};

// understudy::patch::Write
#[rustfmt::skip]
const _: () = {
    { fn exists(_: understudy::patch::Write) {  } }
    { fn field(value: understudy::patch::Write) { exactly::<&u64>(&value.address); } }
    { fn field(value: understudy::patch::Write) { exactly::<&std::vec::Vec<u8>>(&value.bytes); } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Send>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Sync>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::marker::Unpin>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::UnwindSafe>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::panic::RefUnwindSafe>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::clone::Clone>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::fmt::Debug>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::PartialEq>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + std::cmp::Eq>() {  } required::<understudy::patch::Write>() } }
    { fn implements() { fn required<Subject: ?Sized + serde::ser::Serialize>() {  } required::<understudy::patch::Write>() } }
    { fn implements<'de>() { fn required<'de, Subject: ?Sized + serde::de::Deserialize<'de>>() {  } required::<understudy::patch::Write>() } }
};

// understudy::patch::subject
#[rustfmt::skip]
const _: () = {
    { fn subject<R>(a0: &str, a1: impl std::ops::FnMut(&understudy::patch::Case) -> R + std::marker::Send + 'static) -> understudy::Subject<understudy::patch::Patching> where R: std::convert::Into<understudy::Reply<understudy::patch::Patch>> { exactly(understudy::patch::subject::<R>(a0, a1)) } }
};
