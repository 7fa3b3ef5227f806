//! Notices a program that chooses its code by CPU features of which the emulator lacks some.
//!
//! Every C library asks, to choose its `memcpy`. That would be news about every program, so it is left out.

use std::path::Path;

use object::{Object, ObjectSymbol};
use understudy_model::code::Memory;
use understudy_model::cpu::Cpu;
use unicorn_engine::{RegisterARM64, Unicorn};

use super::Space;

/// The bit of `cpuid` that offers `rdrand`, whose numbers would differ between runs.
pub const RDRAND: u64 = 1 << 30;
const X86_LEAF_1: [&str; 1] = ["AVX"];
const X86_LEAF_7: [&str; 3] = ["AVX2", "AVX-512", "SHA"];
const AARCH64_HWCAP: [&str; 6] = ["SVE", "dot products", "SHA-3", "SHA-512", "SM3", "SM4"];
const AARCH64_HWCAP2: [&str; 3] = ["SVE2", "I8MM", "BF16"];
/// No instruction is here.
const NOWHERE: u64 = u64::MAX;

pub struct Features {
    cpu: Cpu,
    /// The address of AArch64's `getauxval`.
    pub getauxval: u64,
    has_thread_pointer: bool,
    asked: Vec<&'static str>,
}

impl Features {
    pub fn new(cpu: Cpu) -> Self {
        Self {
            cpu,
            getauxval: NOWHERE,
            has_thread_pointer: false,
            asked: Vec::new(),
        }
    }

    pub fn hidden(&self) -> Vec<&'static str> {
        self.asked.clone()
    }

    fn ask(&mut self, features: &[&'static str]) {
        for feature in features {
            if !self.asked.contains(feature) {
                self.asked.push(feature);
            }
        }
    }

    /// glibc asks before it sets up thread-local storage, and a program's own code runs after that.
    pub fn see_thread_pointer(&mut self) {
        if !self.has_thread_pointer {
            self.asked.clear();
        }
        self.has_thread_pointer = true;
    }

    /// `file` holds the instruction. libgcc asks whenever it is loaded, as it is for C++ and Rust.
    pub fn see_cpuid(&mut self, leaf: u64, file: Option<&Path>) {
        let name = file.and_then(Path::file_name).unwrap_or_default();
        if name.as_encoded_bytes().starts_with(b"libgcc_s.so") {
            return;
        }
        match leaf {
            1 => self.ask(&X86_LEAF_1),
            7 => self.ask(&X86_LEAF_7),
            _ => {}
        }
    }

    pub fn lacks_getauxval(&self) -> bool {
        self.cpu == Cpu::Aarch64 && self.getauxval == NOWHERE
    }

    /// Looks in an ELF file that is loaded with this bias.
    pub fn find_getauxval(&mut self, data: &[u8], bias: u64) {
        if self.lacks_getauxval()
            && let Ok(file) = object::File::parse(data)
            && let Some(symbol) = file
                .dynamic_symbols()
                .chain(file.symbols())
                .find(|symbol| symbol.is_definition() && symbol.name() == Ok("getauxval"))
        {
            self.getauxval = symbol.address().wrapping_add(bias);
        }
    }

    /// The CPU is at the function's first instruction.
    #[cold]
    pub fn see_getauxval(&mut self, engine: &Unicorn<()>, space: &Space) {
        let read = |register| engine.reg_read(register).unwrap_or(0);
        // The compiler's runtime asks in most programs, and takes only the bit for atomics: `ubfx`, #8, #1.
        let return_address = read(RegisterARM64::X30);
        let wants_atomics = (0..4)
            .filter_map(|index| space.number(return_address.wrapping_add(4 * index), 4))
            .any(|word| matches!(word >> 10 << 10, 0x5308_2000 | 0xd348_2000));
        match read(RegisterARM64::X0) {
            libc::AT_HWCAP if !wants_atomics => self.ask(&AARCH64_HWCAP),
            libc::AT_HWCAP2 => self.ask(&AARCH64_HWCAP2),
            _ => {}
        }
    }

    /// An AArch64 register that agrees with `AT_HWCAP`, by its `CRm` and `op2` as they lie in an `mrs`.
    pub fn read_id_register(&mut self, register: u64) -> u64 {
        const MIDR: u64 = 0x000;
        const MPIDR: u64 = 0x0a0;
        const PFR0: u64 = 0x400;
        const ISAR0: u64 = 0x600;
        const ISAR1: u64 = 0x620;
        if register >= PFR0 {
            self.ask(&AARCH64_HWCAP);
        }
        match register {
            // Implementer 0 is reserved for software.
            MIDR => 0x000f_0510,
            MPIDR => 1 << 31,
            PFR0 => 0x11,
            ISAR0 => 0x21_1120,
            ISAR1 => 0x10,
            _ => 0,
        }
    }
}
