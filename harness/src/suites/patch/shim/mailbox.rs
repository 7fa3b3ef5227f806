//! What the harness and `hooking_host.c` tell each other.

use understudy_model::ByteOrder;
use understudy_model::cpu::Span;
use understudy_model::patch::{Case, Step, Task};

const REQUEST_WORDS: u64 = 7;
const REPLY_WORDS: u64 = 7;

/// The first words of the mailbox for a task, and a reply that says that the host has not returned.
pub fn request(case: &Case) -> Vec<u8> {
    let context = &case.context;
    let task = match context.live {
        Some(Task::Twice) => 1,
        Some(Task::Restore) => 2,
        Some(Task::UnknownSymbol) => 3,
        _ => 0,
    };
    let words = [
        case.site_pointer(),
        context.site_toc.unwrap_or(0),
        case.hook_pointer(),
        context.hook_toc.unwrap_or(0),
        task,
        context.keep_original.into(),
        context.allocations.map_or(u64::MAX, u64::from),
        0,
    ];
    let order = case.abi.cpu().byte_order();
    words
        .into_iter()
        .flat_map(|word| order.bytes(word, 8))
        .collect()
}

/// The rest of the mailbox.
#[derive(Clone, Copy)]
pub struct Reply {
    pub has_returned: bool,
    /// Of the shim's last call.
    pub status: i32,
    /// Zero if there is none.
    pub original: u64,
    /// Whether an allocation has been made to fail.
    pub has_run_out: bool,
    pub can_unhook: bool,
    pub can_hook_symbols: bool,
    /// The page to which the host writes [`journal_entry`]s.
    pub journal: u64,
}

impl Reply {
    pub fn place(mailbox: u64) -> Span {
        Span::new(mailbox + 8 * REQUEST_WORDS, 8 * REPLY_WORDS)
    }

    pub fn parse(bytes: &[u8], order: ByteOrder) -> Self {
        let word = |index: usize| order.number(&bytes[8 * index..][..8]);
        Self {
            has_returned: word(0) != 0,
            status: word(1) as i32,
            original: word(2),
            has_run_out: word(3) != 0,
            can_unhook: word(4) != 0,
            can_hook_symbols: word(5) != 0,
            journal: word(6),
        }
    }
}

pub fn journal_entry(bytes: &[u8]) -> Option<Step> {
    match bytes {
        [0] => Some(Step::Succeeds),
        [1] => Some(Step::Fails),
        [2] => Some(Step::Lock),
        [3] => Some(Step::Unlock),
        _ => None,
    }
}
