//! Waiting for descriptors: `poll`, `select` and `epoll`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use libc::{EINTR, EINVAL, POLLERR, POLLHUP, POLLIN, POLLOUT};
use understudy_model::cpu::Cpu;

use super::clock::timeval;
use super::files::{Contents, DESCRIPTORS_MAX, Open};
use super::kernel::{Call, Kernel, Outcome, Record};
use super::scheduler::Wakening;

/// As Linux's `EP_MAX_NESTS`.
const NESTING_MAX: usize = 4;

/// What an `epoll` watches, by descriptor.
pub type Interests = RefCell<BTreeMap<u32, Interest>>;

pub struct Interest {
    open: Weak<Open>,
    events: u32,
    data: u64,
    /// The events that were last reported, and how often the file had changed by then.
    reported: Option<(u32, u64)>,
}

impl Kernel {
    pub(super) fn call_on_events(&mut self, call: Call) -> Outcome {
        let [a, b, c, d, e, f] = call.arguments;
        let word = self.cpu.word_size();
        match call.name {
            "poll" => self.poll(a, b, self.after_milliseconds(c)),
            "ppoll" | "ppoll_time64" => {
                self.mask_while_waiting(d)?;
                self.poll(a, b, self.deadline(c, call.time_len, None)?)
            }
            "select" | "_newselect" if e == 0 => self.select(a, [b, c, d], None),
            "select" | "_newselect" => {
                let timeout = self.read_time(e, word, 1000)?;
                let outcome = self.select(a, [b, c, d], Some(self.clock.saturating_add(timeout)));
                if self.thread().wait.is_some() {
                    self.put_numbers(e, word, &timeval(self.time_left()))?;
                }
                outcome
            }
            "pselect6" | "pselect6_time64" => {
                if f != 0 {
                    self.mask_while_waiting(self.number(f, word)?)?;
                }
                self.select(a, [b, c, d], self.deadline(e, call.time_len, None)?)
            }
            "epoll_create" => self.files.open(Contents::Epoll(Interests::default()), 0),
            "epoll_create1" => self
                .files
                .open(Contents::Epoll(Interests::default()), a as i32),
            "epoll_ctl" => self.control_epoll(a, b as i32, c, d),
            "epoll_wait" => self.wait_for_epoll(a, b, c, self.after_milliseconds(d)),
            "epoll_pwait" => {
                self.mask_while_waiting(e)?;
                self.wait_for_epoll(a, b, c, self.after_milliseconds(d))
            }
            "epoll_pwait2" => {
                self.mask_while_waiting(e)?;
                self.wait_for_epoll(a, b, c, self.deadline(d, 8, None)?)
            }
            _ => self.call_on_identity(call),
        }
    }

    /// A negative timeout means none.
    fn after_milliseconds(&self, timeout: u64) -> Option<Duration> {
        let timeout = u64::try_from(timeout as i32).ok()?;
        Some(self.clock.saturating_add(Duration::from_millis(timeout)))
    }

    /// Goes on if anything is ready or the time is up.
    fn wait_unless(&mut self, is_ready: bool, deadline: Option<Duration>) -> Outcome {
        if !is_ready && self.wait(deadline)? == Wakening::Signalled {
            return Err(EINTR.into());
        }
        let signals = &mut self.thread_mut().signals;
        if let Some(mask) = signals.saved_mask.take() {
            signals.mask = mask;
        }
        Ok(0)
    }

    /// What `poll` says of a file. `depth` counts the `epoll`s that have led to it.
    fn events(&self, open: &Open, depth: usize) -> i16 {
        let readable_if = |is_readable: bool| if is_readable { POLLIN } else { 0 };
        match &open.contents {
            Contents::Input => POLLIN,
            Contents::Output => POLLOUT,
            Contents::Channel(channel) => channel.events(),
            Contents::Counter { value, .. } => readable_if(value.get() > 0) | POLLOUT,
            Contents::Timer(id) => readable_if(self.timers.expirations(**id) > 0),
            Contents::Signals(mask) => readable_if(self.pending() & mask.get() != 0),
            Contents::Epoll(_) if depth > NESTING_MAX => 0,
            Contents::Epoll(all) => readable_if(
                all.borrow()
                    .values()
                    .any(|one| self.news_of(one, depth + 1).is_some()),
            ),
            _ => POLLIN | POLLOUT,
        }
    }

    fn poll(&mut self, list: u64, count: u64, deadline: Option<Duration>) -> Outcome {
        if count > DESCRIPTORS_MAX as u64 {
            return Err(EINVAL.into());
        }
        let mut ready = 0;
        for entry in (0..count).map(|index| list.wrapping_add(8 * index)) {
            let [descriptor, wanted] = self.numbers(entry, 4)?;
            let events = match self.files.get(descriptor) {
                Ok(open) => self.events(&open, 0) & (wanted as i16 | POLLERR | POLLHUP),
                Err(_) if (descriptor as i32) < 0 => 0,
                Err(_) => libc::POLLNVAL,
            };
            self.put_numbers(entry + 6, 2, &[events as u64])?;
            ready += u64::from(events != 0);
        }
        self.wait_unless(ready > 0, deadline)?;
        Ok(ready)
    }

    fn select(&mut self, count: u64, sets: [u64; 3], deadline: Option<Duration>) -> Outcome {
        const WANTED: [i16; 3] = [POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, libc::POLLPRI];
        let count = (count as u32 as usize).min(DESCRIPTORS_MAX);
        let mut results = Vec::new();
        let mut ready = 0;
        for (address, wanted) in sets
            .into_iter()
            .zip(WANTED)
            .filter(|(address, _)| *address != 0)
        {
            let asked = self.bytes(address, count.div_ceil(8) as u64)?;
            let mut result = vec![0; asked.len()];
            for number in (0..count).filter(|number| asked[number / 8] >> (number % 8) & 1 == 1) {
                if self.events(&*self.files.get(number as u64)?, 0) & wanted != 0 {
                    result[number / 8] |= 1 << (number % 8);
                    ready += 1;
                }
            }
            results.push((address, result));
        }
        self.wait_unless(ready > 0, deadline)?;
        for (address, result) in results {
            self.put(address, &result)?;
        }
        Ok(ready)
    }

    /// The offset of the data in an `epoll_event`, which is packed on x86-64.
    fn epoll_data_offset(&self) -> usize {
        if matches!(self.cpu, Cpu::I386 | Cpu::X86_64) {
            4
        } else {
            8
        }
    }

    fn control_epoll(
        &mut self,
        epoll: u64,
        operation: i32,
        descriptor: u64,
        event: u64,
    ) -> Outcome {
        let (epoll, open) = (self.files.get(epoll)?, self.files.get(descriptor)?);
        let Contents::Epoll(interests) = &epoll.contents else {
            return Err(EINVAL.into());
        };
        if open.path().is_some() {
            return Err(libc::EPERM.into());
        }
        let mut interests = interests.borrow_mut();
        let key = descriptor as u32;
        let is_known = interests
            .get(&key)
            .is_some_and(|one| one.open.as_ptr() == Rc::as_ptr(&open));
        match operation {
            libc::EPOLL_CTL_ADD if is_known => return Err(libc::EEXIST.into()),
            libc::EPOLL_CTL_MOD | libc::EPOLL_CTL_DEL if !is_known => {
                return Err(libc::ENOENT.into());
            }
            libc::EPOLL_CTL_DEL => drop(interests.remove(&key)),
            libc::EPOLL_CTL_ADD | libc::EPOLL_CTL_MOD => {
                let interest = Interest {
                    open: Rc::downgrade(&open),
                    events: self.number(event, 4)? as u32 | (POLLERR | POLLHUP) as u32,
                    data: self.number(event + self.epoll_data_offset() as u64, 8)?,
                    reported: None,
                };
                interests.insert(key, interest);
            }
            _ => return Err(EINVAL.into()),
        }
        Ok(0)
    }

    /// The events that an interest has to report, and how often its file has changed.
    fn news_of(&self, interest: &Interest, depth: usize) -> Option<(u32, u64)> {
        let open = interest.open.upgrade()?;
        let changes = match &open.contents {
            Contents::Channel(channel) => channel.changes(),
            _ => open.changes.get(),
        };
        let news = (self.events(&open, depth) as u32 & interest.events, changes);
        let is_old = interest.events & libc::EPOLLET as u32 != 0 && interest.reported == Some(news);
        (news.0 != 0 && !is_old).then_some(news)
    }

    fn wait_for_epoll(
        &mut self,
        epoll: u64,
        list: u64,
        count_max: u64,
        deadline: Option<Duration>,
    ) -> Outcome {
        let epoll = self.files.get(epoll)?;
        let Contents::Epoll(interests) = &epoll.contents else {
            return Err(EINVAL.into());
        };
        let count_max = usize::try_from(count_max as i32)
            .ok()
            .filter(|count| *count > 0)
            .ok_or(EINVAL)?;
        let ready: Vec<_> = interests
            .borrow()
            .iter()
            .filter_map(|(key, interest)| Some((*key, self.news_of(interest, 0)?)))
            .take(count_max)
            .collect();
        self.wait_unless(!ready.is_empty(), deadline)?;
        let data_offset = self.epoll_data_offset();
        let mut bytes = Vec::new();
        for (key, news) in &ready {
            if let Some(interest) = interests.borrow_mut().get_mut(key) {
                let mut event = Record::new(data_offset + 8, self.cpu.byte_order());
                event.set(0, 4, news.0);
                event.set(data_offset, 8, interest.data);
                bytes.extend(event.0);
                interest.reported = Some(*news);
                if interest.events & libc::EPOLLONESHOT as u32 != 0 {
                    interest.events = 0;
                }
            }
        }
        self.put(list, &bytes).map(|_| ready.len() as u64)
    }
}
