use understudy_model::cpu::{Register, Span};
use unicorn_engine::{Arch, Mode, RegisterX86 as X};

use super::{Error, Family, Machine, Modes, bank};

pub struct X86 {
    pub long_mode: bool,
}

impl Family for X86 {
    fn engine(&self) -> (Arch, Mode) {
        (
            Arch::X86,
            if self.long_mode {
                Mode::MODE_64
            } else {
                Mode::MODE_32
            },
        )
    }

    /// `int3`.
    fn trap_byte(&self) -> u8 {
        0xcc
    }

    /// `sysexit` reaches ring 3 with flat segments and needs no descriptor table.
    fn boot(&self, machine: &mut Machine) -> Result<(), Error> {
        const SYSENTER_CS: u64 = 0x174;
        let wrmsr = [0x0f, 0x30];
        let mov_edx_ebx = [0x89, 0xda];
        let sysexit: &[u8] = if self.long_mode {
            &[0x48, 0x0f, 0x35]
        } else {
            &[0x0f, 0x35]
        };
        let bytes = [&wrmsr[..], &mov_edx_ebx, sysexit].concat();
        let code = Span::new(machine.home(), bytes.len() as u64);
        for (number, value) in [0x10, SYSENTER_CS, 0, code.end()].into_iter().enumerate() {
            machine.set(Register::General(number as u8), value)?;
        }
        machine.write(code.address, &bytes)?;
        machine.run_own(code)
    }

    fn registers(&self) -> Vec<(Register, i32)> {
        let general: &[X] = if self.long_mode {
            &[
                X::RAX,
                X::RCX,
                X::RDX,
                X::RBX,
                X::RSP,
                X::RBP,
                X::RSI,
                X::RDI,
                X::R8,
                X::R9,
                X::R10,
                X::R11,
                X::R12,
                X::R13,
                X::R14,
                X::R15,
            ]
        } else {
            &[
                X::EAX,
                X::ECX,
                X::EDX,
                X::EBX,
                X::ESP,
                X::EBP,
                X::ESI,
                X::EDI,
            ]
        };
        (0..)
            .map(Register::General)
            .zip(general.iter().map(|number| i32::from(*number)))
            .chain(bank(Register::Vector, general.len() as u8, X::XMM0))
            .chain(bank(Register::Float, 8, X::FP0))
            .chain([
                (Register::Flags, X::EFLAGS.into()),
                (Register::FloatControl, X::MXCSR.into()),
                (Register::X87Control, X::FPCW.into()),
                (Register::X87Tags, X::FPTAG.into()),
            ])
            .collect()
    }

    fn condition_codes(&self) -> u128 {
        0x8d5
    }

    /// Every exception is masked, and the x87 stack is empty.
    fn modes(&self, register: Register) -> Modes {
        match register {
            Register::FloatControl => Modes {
                fixed: 0x1f80,
                free: 0xe040,
            },
            Register::X87Control => Modes {
                fixed: 0x037f,
                free: 0x0c00,
            },
            _ => Modes {
                fixed: 0xffff,
                free: 0,
            },
        }
    }

    fn program_counter(&self) -> i32 {
        if self.long_mode { X::RIP } else { X::EIP }.into()
    }

    fn unsupported(&self, code: &[u8], _: bool) -> Option<&'static str> {
        match self.without_prefixes(code) {
            [0x0f, 0x05 | 0x34, ..] | [0xcd, 0x80, ..] => Some("a system call"),
            [0x64 | 0x65, ..] => Some("an access to thread-local storage"),
            _ if self.misreads(code) => Some("an AVX or BMI instruction"),
            _ => None,
        }
    }

    fn misreads(&self, code: &[u8]) -> bool {
        match self.without_prefixes(code) {
            [0x0f, 0x05 | 0x34, ..] => true,
            [0xc4 | 0xc5 | 0x62, next, ..] => self.long_mode || *next >= 0xc0,
            _ => false,
        }
    }
}

impl X86 {
    /// It keeps `fs` and `gs`.
    fn without_prefixes<'a>(&self, code: &'a [u8]) -> &'a [u8] {
        let is_prefix = |byte: &&u8| {
            matches!(
                byte,
                0x26 | 0x2e | 0x36 | 0x3e | 0x66 | 0x67 | 0xf0 | 0xf2 | 0xf3
            ) || (self.long_mode && matches!(byte, 0x40..=0x4f))
        };
        &code[code.iter().take_while(is_prefix).count()..]
    }
}
