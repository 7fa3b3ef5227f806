//! A helper's mistake in words.

use understudy_model::Violation;
use understudy_model::gds::helpers::{DRAWS, oracle};

use super::{
    Answer, Crypto, CryptoFault, DeviceDigest, FileDigest, Library, ReadFault, Release, Task, Value,
};
use crate::engine::Description;
use crate::report::{Picture, bytes};

fn library(Library { release, fault, .. }: &Library) -> String {
    let name = match release {
        Release::V3 => "OpenSSL 3",
        Release::V1_1 => "OpenSSL 1.1",
        Release::V1_0 => "OpenSSL 1.0",
        _ => return "no OpenSSL".into(),
    };
    match fault {
        Some(CryptoFault::Missing(symbol)) => format!("{name}, without {symbol}"),
        Some(CryptoFault::NoContext) => format!("{name}, whose EVP_MD_CTX_new fails"),
        Some(_) => format!("{name}, which refuses to digest"),
        None => name.into(),
    }
}

fn circumstances(crypto: &Crypto) -> impl Iterator<Item = (&'static str, String)> {
    let earlier = crypto
        .earlier
        .as_ref()
        .map(|earlier| ("before", format!("a digest with {}", library(earlier))));
    let now = (*crypto != Crypto::default()).then(|| ("library", library(&crypto.library)));
    let other = crypto.overlapped.then(|| {
        (
            "meanwhile",
            "another thread makes a whole digest".to_owned(),
        )
    });
    [earlier, now, other].into_iter().flatten()
}

fn request(task: &Task) -> (String, Option<String>) {
    let amount = |count: u64| {
        if count == 0 {
            "all".into()
        } else {
            bytes(count)
        }
    };
    let api = |driver: bool| if driver { "driver" } else { "runtime" };
    let words = match *task {
        Task::FileDigest(FileDigest { len: None, .. }) => {
            "digest a file that does not exist".into()
        }
        Task::FileDigest(FileDigest {
            len: Some(len),
            bytes: count,
            ..
        }) => {
            format!("digest {} of a file of {}", amount(count), bytes(len))
        }
        Task::DeviceDigest(DeviceDigest {
            len,
            offset,
            bytes: count,
            ..
        }) => {
            format!(
                "digest {} from offset {offset} of a device buffer of {}",
                amount(count),
                bytes(len)
            )
        }
        Task::PrintDigest(_) => "print a digest".into(),
        Task::FileSize(Some(len)) => format!("give the size of a file of {}", bytes(len)),
        Task::FileSize(None) => "give the size of a descriptor that is closed".into(),
        Task::RandomOffsets(len) => {
            format!("give the largest of {DRAWS} offsets into {}", bytes(len))
        }
        Task::DescribeResult { result, errno } => {
            format!("describe a result of {result}, with errno {errno}")
        }
        Task::DescribeStatus { code, cuda } => {
            format!("describe cuFile's code {code}, with CUDA's {cuda}")
        }
        Task::DescribeCuda { code, driver } => format!("name the {}'s error {code}", api(driver)),
        Task::CheckCall { code, driver } => {
            format!("check a call of the {} that gave {code}", api(driver))
        }
        _ => task.name().into(),
    };
    let fault = match task {
        Task::FileDigest(FileDigest {
            fault: Some(fault), ..
        }) => match fault {
            ReadFault::Short(len) => Some(format!("each read gives at most {}", bytes(*len))),
            ReadFault::Truncated(len) => Some(format!(
                "the file shrinks to {} after its size is read",
                bytes(*len)
            )),
            ReadFault::Error(at) => Some(format!("reading byte {at} fails with EIO")),
            _ => None,
        },
        Task::DeviceDigest(task) => task
            .failing_byte
            .map(|at| format!("copying byte {at} fails")),
        _ => None,
    };
    (words, fault)
}

fn shown(value: Option<&Value>) -> String {
    match value {
        Some(Value::Number(number)) => number.to_string(),
        Some(Value::Text(text)) => format!("{text:.200?}"),
        _ => "an error".into(),
    }
}

/// The task, and what became of it.
pub fn story(task: &Task, answer: Option<&Answer>) -> Picture {
    let ((words, fault), expected) = (request(task), oracle::expected(task));
    let right = match (task, expected.obstacle) {
        (Task::RandomOffsets(len), _) => format!("at most {}", len - 1),
        (_, Some(_)) => "an error".into(),
        (_, None) => shown(expected.value.as_ref()),
    };
    let given = answer.map(
        |answer| match (answer.reads_outside, answer.libraries_open) {
            (true, _) => "a copy from outside the buffer".into(),
            (_, 0) => shown(answer.value.as_ref()),
            (_, count) => format!(
                "{}, and leaves {count} of its libraries open",
                shown(answer.value.as_ref())
            ),
        },
    );
    let rows = (task.crypto().into_iter().flat_map(circumstances))
        .chain(fault.map(|fault| ("fault", fault)))
        .chain([("right", right)])
        .chain(given.map(|given| ("given", given)));
    Picture::table(
        ["task", &words],
        rows.map(|(label, text)| [label.into(), text]),
    )
}

pub fn violation(
    task: &Task,
    answer: &Answer,
    violation: &Violation<oracle::Cause>,
) -> Description {
    let is_digest = task.crypto().is_some();
    let summary = match (violation.rule.name, task) {
        ("leak", _) => "leaves a library open",
        ("out-of-range", Task::RandomOffsets(_)) => "draws an offset that is not in the file",
        ("out-of-range", _) => "copies from outside a device buffer",
        ("hidden-failure", _) if is_digest => "gives a digest that it could not compute",
        ("hidden-failure", Task::FileSize(_)) => "gives a size for no file",
        ("hidden-failure", _) => "goes on after a call that has failed",
        ("spurious-failure", _) => "fails although nothing is wrong",
        (_, Task::PrintDigest(_)) => "misprints a digest",
        (_, Task::FileSize(_)) => "gives a wrong size",
        _ if is_digest => "gives a wrong digest",
        _ => "describes an error as another",
    };
    Description {
        summary: summary.into(),
        pictures: vec![story(task, Some(answer))],
        notes: Vec::new(),
    }
}
