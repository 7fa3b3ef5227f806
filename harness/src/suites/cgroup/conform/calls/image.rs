//! A program as the memory that `adapters/linux/player.c` maps, and the results that it leaves there.

use understudy_model::cgroup::{Layout, MOUNT_POINT};
use understudy_sim::process::Sysno;

use super::outputs::{self, Form, Names};
use super::program::{Action, Argument, Call, Step, TASKS, Task, pid_mark};
use crate::error::{Error, Result};

const BASE: u64 = 0x1000_0000;
const WORD_LEN: usize = 8;
const LEN_MAX: usize = 8 << 20;

/// Positions in `struct image`, in words.
const HAS_VIRTUAL_TIME: usize = 1;
const HAS_CLEANED_UP: usize = 5;
const PIDS: usize = 6;
const FIRST_RECORD: usize = PIDS + 4 * TASKS as usize;
/// Positions in `struct step`.
const RESULT: usize = 15;
const ENDING: usize = 16;
const RECORD_LEN: usize = 17;

/// What is said of a step whose task does not exist.
pub const ABSENT: &str = "no such task";

/// The calls after which a kernel has nothing left to do.
const FINAL_CALLS: &str = "capget epoll_ctl epoll_wait faccessat2 fchmod fchmodat fchown fchownat fcntl flock fstat fstatfs \
    getcwd getdents64 getgroups getresgid getresuid lseek newfstatat poll prctl readlinkat select statfs statx";

/// In the player's order.
#[derive(Clone, Copy)]
enum Kind {
    Call,
    Begin,
    Finish,
    Fork,
    Thread,
    Execute,
    Exit,
    Reap,
}

/// The cgroup that programs work in, and the controllers that it has if that is a choice.
pub fn top(layout: Layout) -> (String, &'static str) {
    let (folder, controllers) = match layout {
        Layout::V2 => ("", "+pids +cpuset"),
        Layout::V1 => ("/pids", ""),
        _ => ("/unified", ""),
    };
    (format!("{MOUNT_POINT}{folder}/top"), controllers)
}

/// Memory that a call may change.
struct Output {
    form: Form,
    offset: usize,
    len: usize,
}

/// One `struct step`.
struct Record {
    kind: Kind,
    task: Task,
    settles: bool,
    other: Task,
    pid_place: u64,
    yields: Vec<u8>,
    number: u64,
    arguments: [u64; 6],
    outputs: Vec<Output>,
}

impl Record {
    fn new(kind: Kind, task: Task) -> Self {
        Self {
            kind,
            task,
            settles: true,
            other: 0,
            pid_place: 0,
            yields: Vec::new(),
            number: 0,
            arguments: [0; 6],
            outputs: Vec::new(),
        }
    }

    fn words(&self) -> Vec<u64> {
        let head = [
            self.kind as u64,
            self.task.into(),
            self.settles.into(),
            self.other.into(),
            self.pid_place,
            self.yields.len() as u64,
            self.yields.first().copied().unwrap_or_default().into(),
            self.yields.last().copied().unwrap_or_default().into(),
            self.number,
        ];
        [&head[..], &self.arguments].concat()
    }
}

pub struct Image {
    bytes: Vec<u8>,
    records: Vec<Record>,
}

impl Image {
    /// Fails for a program that the player cannot take.
    pub fn new(steps: &[Step], layout: Layout) -> Result<Self> {
        let mut image = Self {
            // A wait has three records.
            bytes: vec![0; (FIRST_RECORD + 3 * steps.len() * RECORD_LEN) * WORD_LEN],
            records: Vec::new(),
        };
        for step in steps {
            image.add(step)?;
        }
        let (top, controllers) = top(layout);
        let header = [
            image.records.len() as u64,
            0,
            image.append_string(&top),
            image.append_string(controllers),
            controllers.len() as u64,
        ];
        put_words(&mut image.bytes, 0, &header);
        for (index, record) in image.records.iter().enumerate() {
            put_words(&mut image.bytes, position_of(index), &record.words());
        }
        Ok(image)
    }

    /// The player waits out a virtual clock, and otherwise looks whether a task sleeps.
    pub fn bytes(&self, has_virtual_time: bool) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        put_words(&mut bytes, HAS_VIRTUAL_TIME, &[has_virtual_time.into()]);
        bytes
    }

    /// What each step has given, from the memory as the player has left it. `None` unless it came to its end.
    pub fn results(&self, played: &[u8]) -> Option<Vec<String>> {
        if played.len() < self.bytes.len() || word(played, HAS_CLEANED_UP) == 0 {
            return None;
        }
        self.results_so_far(played)
    }

    /// The same for a program that has stopped for this reason, which stands for the result of the last step that it has begun.
    pub fn results_until(&self, played: &[u8], reason: &str) -> Option<Vec<String>> {
        let mut results = self.results_so_far(played)?;
        let last = results
            .iter()
            .rposition(|result| !result.starts_with(ABSENT))?;
        results.truncate(last);
        results.push(reason.into());
        Some(results)
    }

    fn results_so_far(&self, played: &[u8]) -> Option<Vec<String>> {
        let pids = (0..TASKS).map(|task| word(played, PIDS + usize::from(task)));
        let mut names = Names::new(pids.collect());
        let mut results = Vec::new();
        let mut records = self.records.iter().enumerate();
        while let Some((index, record)) = records.next() {
            let mut result = result_of(record, played, position_of(index), &mut names);
            if let Kind::Begin = record.kind {
                let (index, meanwhile) = records.next()?;
                let other = result_of(meanwhile, played, position_of(index), &mut names);
                result += &format!("; meanwhile {other}");
                records.next();
            }
            results.push(result);
        }
        Some(results)
    }

    fn add(&mut self, step: &Step) -> Result<()> {
        let of = |kind| Record::new(kind, step.task);
        let record = match &step.action {
            Action::Call(call) => self.encode_call(of(Kind::Call), call)?,
            Action::Wait { call, meanwhile } => {
                if meanwhile.task == step.task || matches!(meanwhile.action, Action::Wait { .. }) {
                    return Err(Error::new(
                        "only another task can act during a wait, and it cannot wait too",
                    ));
                }
                let begin = self.encode_call(of(Kind::Begin), call)?;
                self.records.push(begin);
                self.add(meanwhile)?;
                of(Kind::Finish)
            }
            Action::Fork(other) => Record {
                other: *other,
                ..of(Kind::Fork)
            },
            Action::Thread(other) => Record {
                other: *other,
                ..of(Kind::Thread)
            },
            Action::Execute => of(Kind::Execute),
            Action::Exit => of(Kind::Exit),
            Action::Reap => of(Kind::Reap),
        };
        if record.task.max(record.other) >= TASKS {
            return Err(Error::new(format!("a task's number is less than {TASKS}")));
        }
        self.records.push(record);
        Ok(())
    }

    fn encode_call(&mut self, mut record: Record, call: &Call) -> Result<Record> {
        let number: Sysno = call
            .name
            .parse()
            .map_err(|()| Error::new(format!("there is no system call `{}`", call.name)))?;
        if call.arguments.len() > record.arguments.len() || call.yields.len() > 2 {
            return Err(Error::new(
                "a call has at most 6 arguments, and yields at most 2 descriptors",
            ));
        }
        record.number = number.id() as u64;
        record.yields = call.yields.clone();
        record.settles = !FINAL_CALLS.split(' ').any(|name| name == call.name);
        for (index, argument) in call.arguments.iter().enumerate() {
            record.arguments[index] = self.encode(argument, &mut record)?;
        }
        Ok(record)
    }

    fn encode(&mut self, argument: &Argument, record: &mut Record) -> Result<u64> {
        if self.bytes.len() > LEN_MAX {
            return Err(Error::new(format!(
                "a program's arguments take at most {} MiB",
                LEN_MAX >> 20
            )));
        }
        Ok(match argument {
            Argument::Number(number) | Argument::Named(_, number) => *number as u64,
            Argument::Text(text) => self.append_text(text, record),
            Argument::Output(form, len) => {
                self.append_changing(&vec![0; usize::from(*len)], Some(*form), record)
            }
            Argument::Structure(fields, form) => {
                self.append_changing(&laid_out(fields), *form, record)
            }
            Argument::Vector(parts) => {
                let mut words = Vec::new();
                for part in parts {
                    words.extend([self.encode(part, record)?, len_of(part)]);
                }
                self.append_words(&words)
            }
            Argument::Message(control) => {
                let byte = self.append(b"x");
                let vector = self.append_words(&[byte, 1]);
                let address = self.encode(control, record)?;
                self.append_words(&[0, 0, vector, 1, address, len_of(control), 0])
            }
        })
    }

    /// Returns the address.
    fn append(&mut self, bytes: &[u8]) -> u64 {
        self.bytes
            .resize(self.bytes.len().next_multiple_of(WORD_LEN), 0);
        let address = BASE + self.bytes.len() as u64;
        self.bytes.extend(bytes);
        address
    }

    fn append_words(&mut self, words: &[u64]) -> u64 {
        self.append(&Vec::from_iter(
            words.iter().flat_map(|word| word.to_le_bytes()),
        ))
    }

    fn append_string(&mut self, text: &str) -> u64 {
        self.append(&[text.as_bytes(), b"\0"].concat())
    }

    fn append_text(&mut self, text: &str, record: &mut Record) -> u64 {
        let marked = (0..TASKS).find_map(|task| Some((task, text.find(&pid_mark(task))?)));
        let Some((task, position)) = marked else {
            return self.append_string(text);
        };
        let mark = pid_mark(task);
        let filler = if text.starts_with('/') { "/" } else { " " };
        let address = self.append_string(&text.replacen(&mark, &filler.repeat(mark.len()), 1));
        record.other = task;
        record.pid_place = address + position as u64;
        address
    }

    fn append_changing(&mut self, bytes: &[u8], form: Option<Form>, record: &mut Record) -> u64 {
        let address = self.append(bytes);
        if let Some(form) = form {
            record.outputs.push(Output {
                form,
                offset: (address - BASE) as usize,
                len: bytes.len(),
            });
        }
        address
    }
}

/// As the ABI aligns a structure's fields, and pads its end.
fn laid_out(fields: &[(Argument, u8)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (field, len) in fields {
        let len = usize::from(*len).clamp(1, WORD_LEN);
        bytes.resize(bytes.len().next_multiple_of(len), 0);
        bytes.extend(&field.value().to_le_bytes()[..len]);
    }
    bytes.resize(bytes.len().next_multiple_of(WORD_LEN), 0);
    bytes
}

fn len_of(argument: &Argument) -> u64 {
    match argument {
        Argument::Text(text) => text.len() as u64,
        Argument::Output(_, len) => (*len).into(),
        Argument::Structure(fields, _) => laid_out(fields).len() as u64,
        _ => 0,
    }
}

fn position_of(record: usize) -> usize {
    FIRST_RECORD + record * RECORD_LEN
}

fn word(bytes: &[u8], position: usize) -> u64 {
    outputs::number(bytes, position * WORD_LEN, WORD_LEN)
}

fn put_words(bytes: &mut [u8], position: usize, words: &[u64]) {
    let places = bytes[position * WORD_LEN..].chunks_mut(WORD_LEN);
    for (place, word) in places.zip(words) {
        place.copy_from_slice(&word.to_le_bytes());
    }
}

fn result_of(record: &Record, played: &[u8], position: usize, names: &mut Names) -> String {
    let manner = match word(played, position + ENDING) {
        0 => return ABSENT.into(),
        1 => "",
        2 => " after waiting",
        _ => " after a signal",
    };
    let returned = word(played, position + RESULT) as i64;
    if returned < 0 {
        return outputs::error_name(-returned) + manner;
    }
    let mut parts = Vec::new();
    if record
        .outputs
        .iter()
        .all(|output| output.form.has_fixed_len())
    {
        parts.push(returned.to_string());
    }
    for output in &record.outputs {
        let bytes = &played[output.offset..][..output.len];
        parts.push(output.form.describe(bytes, returned as usize, names));
    }
    parts.retain(|part| !part.is_empty());
    parts.join(" ") + manner
}
