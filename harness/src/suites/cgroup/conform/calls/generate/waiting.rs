//! Generates `poll`, `select`, epoll and inotify.

use understudy_model::cgroup::Kernel;

use super::arguments::{call, named, null, number, structure, text};
use super::paths::FREEZABLE;
use super::{EPOLLS, FILES, Generator, INOTIFY, LISTS, MIXED_PROC_FILES, PIPE, PROC_FILES};
use crate::cgroup::conform::calls::outputs::Form;
use crate::cgroup::conform::calls::program::{Argument, Call};

const EVENTS_MAX: u16 = 32;
const EVENT_LEN: u16 = 12;
const FOR_EVER: i32 = -1;

fn has_events(name: &str) -> bool {
    name.ends_with(".events")
}

fn set_of(descriptors: &[u8]) -> Argument {
    let bits = descriptors
        .iter()
        .fold(0, |bits, descriptor| bits | 1 << descriptor);
    structure(
        &[(Argument::Named(format!("{descriptors:?}"), bits), 8)],
        Some(Form::Set),
    )
}

fn poll(entries: &[(u8, Argument)], timeout: i32) -> Call {
    let mut fields = Vec::new();
    for (descriptor, events) in entries {
        fields.extend([
            (number(*descriptor), 4),
            (events.clone(), 2),
            (number(0), 2),
        ]);
    }
    call(
        "poll",
        [
            structure(&fields, Some(Form::Polled)),
            number(entries.len() as i64),
            number(timeout),
        ],
    )
}

fn epoll_wait(instance: u8, timeout: i32) -> Call {
    let events = Argument::Output(Form::Events, EVENTS_MAX * EVENT_LEN);
    call(
        "epoll_wait",
        [
            number(instance),
            events,
            number(EVENTS_MAX),
            number(timeout),
        ],
    )
}

impl Generator {
    fn pollable(&mut self) -> u8 {
        match self.random.u8(..12) {
            0 => self.descriptor(LISTS),
            1 => self.descriptor(PROC_FILES.start..MIXED_PROC_FILES.end),
            2 => self.pick([INOTIFY, PIPE, PIPE + 1, EPOLLS.start]),
            3..6 => self.descriptor(FILES),
            _ => self.descriptor_with(FILES, has_events),
        }
    }

    /// Leaves a file of events without news, and returns its descriptor.
    fn catch_up(&mut self) -> u8 {
        let descriptor = self.descriptor_with(FILES, has_events);
        let buffer = Argument::Output(Form::Bytes, 200);
        self.add(call(
            "pread64",
            [number(descriptor), buffer, number(200), number(0)],
        ));
        descriptor
    }

    pub(super) fn poll(&mut self) {
        match self.random.u8(..8) {
            0 => {
                let descriptor = self.catch_up();
                self.add_wait(
                    poll(&[(descriptor, named!(POLLPRI))], FOR_EVER),
                    Self::announce,
                );
            }
            1 => {
                let descriptor = self.catch_up();
                let select = call(
                    "select",
                    [number(64), null(), null(), set_of(&[descriptor]), null()],
                );
                self.add_wait(select, Self::announce);
            }
            2 => {
                self.catch_up();
            }
            3 | 4 => {
                let [reads, writes, exceptions] = [(); 3].map(|()| {
                    let count = self.random.usize(..3);
                    set_of(&Vec::from_iter((0..count).map(|_| self.pollable())))
                });
                let no_time = structure(&[(number(0), 8), (number(0), 8)], None);
                self.add(call(
                    "select",
                    [number(64), reads, writes, exceptions, no_time],
                ));
            }
            _ => {
                let mut entries = Vec::new();
                for _ in 0..self.random.u8(1..4) {
                    let options = [
                        (named!(POLLPRI), 2),
                        (named!(POLLIN), 3),
                        (named!(POLLOUT), 5),
                        (named!(POLLRDNORM), 8),
                    ];
                    entries.push((self.pollable(), self.flags(number(0), options)));
                }
                self.add(poll(&entries, 0));
            }
        }
    }

    pub(super) fn use_epoll(&mut self) {
        let instance = self.pick([EPOLLS.start, EPOLLS.start + 1, EPOLLS.start]);
        match self.random.u8(..20) {
            0..8 => self.change_interest(instance),
            8..13 => self.add(epoll_wait(instance, 0)),
            13 | 14 => self.add_wait(epoll_wait(instance, FOR_EVER), Self::announce),
            15 | 16 => {
                self.catch_up();
            }
            17 => self.add(poll(&[(instance, named!(POLLIN))], 0)),
            18 => self.add(call("epoll_create1", [number(0)]).yielding(instance)),
            _ => self.announce(),
        }
    }

    fn change_interest(&mut self, instance: u8) {
        let descriptor = self.pollable();
        if let Some(opened) = self.opened.get(&(self.process(), descriptor)) {
            // The manual has this difference.
            if self.shared.contains(&opened.description) {
                return;
            }
            self.polled.push(opened.description);
        }
        let operation = self.pick([
            named!(EPOLL_CTL_ADD),
            named!(EPOLL_CTL_ADD),
            named!(EPOLL_CTL_ADD),
            named!(EPOLL_CTL_MOD),
            named!(EPOLL_CTL_DEL),
        ]);
        let wanted = self.pick([
            named!(EPOLLPRI),
            named!(EPOLLPRI),
            named!(EPOLLIN),
            named!(EPOLLIN | EPOLLOUT | EPOLLPRI),
            number(0),
        ]);
        let events = self.flags(wanted, [(named!(EPOLLET), 2), (named!(EPOLLONESHOT), 6)]);
        // Its data is packed, so it stands as two halves.
        let event = structure(
            &[
                (events, 4),
                (number(self.steps.len() as i64), 4),
                (number(0), 4),
            ],
            None,
        );
        self.add(call(
            "epoll_ctl",
            [number(instance), operation, number(descriptor), event],
        ));
    }

    pub(super) fn use_inotify(&mut self) {
        let instance = number(INOTIFY);
        let read = call(
            "read",
            [
                number(INOTIFY),
                Argument::Output(Form::Notices, 4096),
                number(4096),
            ],
        );
        match self.random.u8(..14) {
            0..4 => {
                let name = self.any_name();
                // The end of a watch on what has been removed is not modelled, and the top is never removed.
                let path = if self.kernel >= Kernel::V7_3 {
                    format!("{}/{name}", self.top)
                } else if self.one_in(8) {
                    format!("{}/{FREEZABLE}", self.top)
                } else {
                    self.path_to(name)
                };
                let options = [
                    (named!(IN_ATTRIB), 2),
                    (named!(IN_CREATE | IN_DELETE), 2),
                    (named!(IN_DELETE_SELF), 3),
                    (named!(IN_MOVED_FROM | IN_MOVED_TO | IN_MOVE_SELF), 3),
                    (named!(IN_ONESHOT), 12),
                    (named!(IN_ONLYDIR), 20),
                    (named!(IN_MASK_ADD), 8),
                    (named!(IN_MASK_CREATE), 20),
                ];
                let first = self.pick([named!(IN_MODIFY), named!(IN_MODIFY), named!(IN_DELETE)]);
                let events = self.flags(first, options);
                self.add(call("inotify_add_watch", [instance, text(path), events]));
            }
            4 => {
                let watch = number(self.random.u8(1..6));
                self.add(call("inotify_rm_watch", [instance, watch]));
            }
            5 | 6 => {
                self.add(read);
                self.add_wait(poll(&[(INOTIFY, named!(POLLIN))], FOR_EVER), Self::announce);
            }
            7 | 8 => self.announce(),
            _ => self.add(read),
        }
    }
}
