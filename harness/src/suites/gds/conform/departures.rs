//! Where cuFile 1.20.1 does something else than its documentation says, which the model keeps to.

use understudy_model::gds::sequence::{BUFFER_LEN, CHANGES_MORE, Step, Transfer, Way};

/// A result without its words: a code, and what a transfer has left behind.
struct Outcome<'a> {
    code: Option<&'a str>,
    has_failed: bool,
    bytes: &'a str,
}

impl<'a> Outcome<'a> {
    fn of(result: &'a str) -> Self {
        let (said, bytes) = result.split_once("; ").unwrap_or((result, ""));
        let code = said
            .strip_prefix("error ")
            .and_then(|rest| rest.split(' ').next());
        Self {
            code,
            has_failed: code.is_some() || said == "fails",
            bytes,
        }
    }
}

/// Why the library may give `real` for the last of these steps, where the model gives `predicted`.
pub fn explanation(steps: &[Step], real: &str, predicted: &str) -> Option<&'static str> {
    if real.strip_suffix(CHANGES_MORE) == Some(predicted) {
        return Some(
            "a read that ends with the file changes the rest of the bytes that it has asked for",
        );
    }
    let real = Outcome::of(real);
    let predicted = Outcome::of(predicted);
    let (step, earlier) = steps.split_last()?;
    if let Step::Transfer(Transfer {
        way: Way::Stream(_),
        buffer_offset: 1..,
        ..
    }) = step
        && real.has_failed
        && !predicted.has_failed
        && !may_be_registered(step, earlier)
    {
        return Some(
            "a transfer on a stream fails if it has an offset into a buffer that is not registered",
        );
    }
    if real.bytes != predicted.bytes {
        return None;
    }
    if let Step::Transfer(Transfer {
        way: Way::Stream(_),
        len: 0,
        ..
    }) = step
        && !real.has_failed
    {
        return Some("an empty transfer on a stream is not checked");
    }
    let way = match step {
        Step::Transfer(transfer) => Some(transfer.way),
        _ => None,
    };
    let sets_up_batch =
        matches!(step, Step::SetUpBatch { .. }) || matches!(way, Some(Way::Batch(_)));
    match (way, real.code?, predicted.code) {
        (_, "5039", _) if sets_up_batch && earlier.contains(&Step::CloseDriver) => {
            Some("setting up a batch does not open a driver that has been closed")
        }
        (None, "5022", Some("5030")) if sets_up_batch => {
            Some("a batch of 0 or 129 entries is refused with 5022")
        }
        (None, "5022", None) if *step == Step::DeregisterStream => {
            Some("a stream that has been used and not registered cannot be deregistered")
        }
        (None, "5006", Some("5024")) if earlier.contains(&Step::CloseDriver) => {
            Some("deregistering a buffer while the driver is closed gives 5006")
        }
        (Some(Way::Now), "5030", None) if is_empty_at_end_of_registration(step, earlier) => {
            Some("an empty transfer at the very end of a registration gives 5030")
        }
        (Some(Way::Now), "22", Some("5027")) => Some("a null handle gives EINVAL"),
        (Some(Way::Vector(_)), "5" | "22", Some("9" | "5017" | "5022" | "5027")) => {
            Some("a wrong vectored call gives EINVAL or EIO")
        }
        (Some(Way::Now | Way::Vector(_)), "5019", Some("9" | "5017")) => {
            Some("a transfer that the descriptor's mode forbids gives 5019")
        }
        _ => None,
    }
}

fn is_empty_at_end_of_registration(step: &Step, earlier: &[Step]) -> bool {
    let Step::Transfer(transfer) = step else {
        return false;
    };
    let registration = Step::RegisterBuffer {
        buffer: transfer.buffer,
        len: transfer.buffer_offset as u32,
    };
    transfer.len == 0 && earlier.contains(&registration)
}

fn may_be_registered(step: &Step, earlier: &[Step]) -> bool {
    let Step::Transfer(Transfer {
        buffer,
        on_host: false,
        ..
    }) = step
    else {
        return false;
    };
    let last = earlier.iter().rev().find(|step| match step {
        Step::RegisterBuffer { buffer: own, len } => {
            own == buffer && u64::from(*len) <= BUFFER_LEN && *len > 0
        }
        Step::DeregisterBuffer { buffer: own } => own == buffer,
        _ => false,
    });
    matches!(last, Some(Step::RegisterBuffer { .. }))
}
