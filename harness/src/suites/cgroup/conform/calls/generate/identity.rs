//! Generates the calls on users, groups and capabilities.

use super::Generator;
use super::arguments::{call, named, number, structure};
use super::paths::{GROUPS, USERS};
use crate::cgroup::conform::calls::outputs::Form;
use crate::cgroup::conform::calls::program::{Argument, Call};

const CAPABILITY_VERSION_3: i64 = 0x2008_0522;
/// Those that decide what a task may do with cgroups and with its own identity.
const CAPABILITIES: [(&str, u8); 10] = [
    ("CAP_CHOWN", 0),
    ("CAP_DAC_OVERRIDE", 1),
    ("CAP_DAC_READ_SEARCH", 2),
    ("CAP_FOWNER", 3),
    ("CAP_SETGID", 6),
    ("CAP_SETUID", 7),
    ("CAP_SETPCAP", 8),
    ("CAP_SYS_ADMIN", 21),
    ("CAP_SYS_NICE", 23),
    ("CAP_SYS_RESOURCE", 24),
];

fn capability_header() -> Argument {
    structure(
        &[
            (Argument::Named("v3".into(), CAPABILITY_VERSION_3), 4),
            (number(0), 4),
        ],
        None,
    )
}

fn get_capabilities() -> Call {
    call(
        "capget",
        [capability_header(), Argument::Output(Form::Numbers, 24)],
    )
}

fn get_ids(name: &str) -> Call {
    call(name, [(); 3].map(|()| Argument::Output(Form::Numbers, 4)))
}

impl Generator {
    pub(super) fn change_identity(&mut self) {
        // One task stays root, so that the tree goes on changing.
        if self.task == 0 || self.one_in(3) {
            let query = self.identity_query();
            self.add(query);
            return;
        }
        let change = self.identity_change();
        self.add(change);
        // Much of an identity shows only in what a new program gets.
        if self.process() == self.task && self.one_in(6) {
            self.execute();
            self.add(get_capabilities());
            self.add(get_ids("getresuid"));
            self.add(get_ids("getresgid"));
        }
    }

    fn capability(&mut self) -> Argument {
        let (name, value) = self.pick(CAPABILITIES);
        Argument::Named(name.into(), value.into())
    }

    fn identity_query(&mut self) -> Call {
        match self.random.u8(..8) {
            0 => call(self.pick(["getuid", "geteuid", "getgid", "getegid"]), []),
            1 | 2 => get_ids(self.pick(["getresuid", "getresgid"])),
            3 => call(
                "getgroups",
                [
                    number(self.pick([0, 1, 4])),
                    Argument::Output(Form::Numbers, 16),
                ],
            ),
            4 | 5 => get_capabilities(),
            6 => call(
                "prctl",
                [self.pick([
                    named!(PR_GET_KEEPCAPS),
                    named!(PR_GET_SECUREBITS),
                    named!(PR_GET_NO_NEW_PRIVS),
                ])],
            ),
            _ => call("prctl", [named!(PR_CAPBSET_READ), self.capability()]),
        }
    }

    fn identity_change(&mut self) -> Call {
        let (kind, ids) = self.pick([("uid", USERS), ("uid", USERS), ("gid", GROUPS)]);
        let [first, second, third] = [(); 3].map(|()| number(self.pick(ids)));
        match self.random.u8(..17) {
            0 => call(&format!("set{kind}"), [first]),
            1 => call(&format!("setre{kind}"), [first, second]),
            2 | 3 => call(&format!("setres{kind}"), [first, second, third]),
            4..7 => call(&format!("setres{kind}"), [number(-1), second, number(-1)]),
            7 | 8 => call(&format!("setfs{kind}"), [first]),
            9 | 10 => {
                let groups = [(number(self.pick([0, 100, 101])), 4), (number(100), 4)];
                call(
                    "setgroups",
                    [number(self.random.u8(..3)), structure(&groups, None)],
                )
            }
            11 | 12 => self.set_capabilities(),
            13 => call(
                "prctl",
                [named!(PR_SET_KEEPCAPS), number(self.pick([0, 1, 1]))],
            ),
            14 => {
                let operation = self.pick([
                    named!(PR_CAP_AMBIENT_RAISE),
                    named!(PR_CAP_AMBIENT_LOWER),
                    named!(PR_CAP_AMBIENT_IS_SET),
                ]);
                call(
                    "prctl",
                    [named!(PR_CAP_AMBIENT), operation, self.capability()],
                )
            }
            15 => call(
                "prctl",
                [named!(PR_SET_NO_NEW_PRIVS), number(self.pick([0, 1, 1, 1]))],
            ),
            _ if self.one_in(2) => call("prctl", [named!(PR_CAPBSET_DROP), self.capability()]),
            _ => {
                let bits = self.pick([
                    named!(SECBIT_NOROOT),
                    named!(SECBIT_NO_SETUID_FIXUP),
                    named!(SECBIT_KEEP_CAPS),
                    number(0),
                ]);
                call("prctl", [named!(PR_SET_SECUREBITS), bits])
            }
        }
    }

    fn set_capabilities(&mut self) -> Call {
        let mut some = |rarity| {
            let kept = CAPABILITIES.iter().filter(|_| !self.one_in(rarity));
            kept.fold(0, |bits, (_, value)| bits | 1 << value)
        };
        let permitted = some(8);
        let sets = [permitted & some(3), permitted, permitted & some(2), 0, 0, 0];
        let fields = sets.map(|bits| (Argument::Named(format!("{bits:#x}"), bits), 4));
        call("capset", [capability_header(), structure(&fields, None)])
    }
}
