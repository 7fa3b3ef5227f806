//! Answers the calls of the stand-in libraries.

use understudy_model::gds::codes::{cuda, cufile};
use understudy_model::gds::gpu::{Api, Function, Gpu, Remap, Returned};
use understudy_model::machine::FaultSite;

use super::message::Message;
use super::server::Server;
use super::{addresses, file_races};
use crate::process::{Call, Halt, Handled, page_len};

/// `gds conform` calls it before it loads a real cuFile.
const COMPARES: &str = "understudyComparesCufile";
/// NVIDIA's own libraries ask the driver for private tables with it.
const EXPORT_TABLE: &str = "cuGetExportTable";

impl Server {
    pub(super) fn on_request(&mut self, call: &mut Call, address: u64) -> Handled {
        let message = Message::read(call, address)?;
        let client = self.clients.entry(call.process).or_default();
        if self.origins.are_wanted {
            // Before the turn, so that the runs from a snapshot need not each do it.
            client.threads.unwinder(call);
        }
        call.take_turn(|| FaultSite::new(&message.name, ""))?;
        client.gate = call.frame_registers().instruction_pointer;
        client.retried_fault = None;
        client.threads.note_python(call.tid, message.python);
        self.has_python |= message.python.minor != 0;
        if client.gpu.is_none() {
            let gpu = Gpu::new(self.settings.hardware, addresses::choose(call)?)
                .with_page_len(page_len())
                .with_capacity(addresses::capacity());
            client.gpu = Some(if self.settings.is_real_time {
                gpu.eager()
            } else {
                gpu
            });
        }
        if message.name == COMPARES {
            client.is_comparing = true;
            return message.reply(call, Some(Returned::default()));
        }
        let Some(function) = Function::named(&message.name) else {
            let returned = self.on_unmodelled(call, &message.name);
            return message.reply(call, Some(returned));
        };

        let request = message.request(function, call.tid);
        let returned = self
            .with_gpu(call, message.configuration_path, |gpu, host| {
                gpu.call(host, &request)
            })
            .flatten();
        if let Some(returned) = &returned {
            self.calls += u64::from(!function.is_probe());
            self.fruitless_calls += u64::from(returned.is_fruitless);
        }
        self.note_use(call.process);
        self.update_memory(call)?;
        message.reply(call, returned)
    }

    fn on_unmodelled(&mut self, call: &mut Call, name: &str) -> Returned {
        let caller = self.calling_file(call);
        self.complaints.add(if name == EXPORT_TABLE {
            format!(
                "{caller} needs the driver's private tables, as a static CUDA runtime does that has lost its symbols; \
                 do not strip it, or link it with `nvcc -cudart shared`. In Python, use `understudy_array` for CuPy"
            )
        } else {
            format!(
                "{caller} calls {name}, which the stand-in lacks; leave out what needs it, or use the functions that `gds sdk` declares"
            )
        });
        let code = if Api::of(name) == Api::CuFile {
            cufile::INTERNAL
        } else {
            cuda::NOT_SUPPORTED
        };
        Returned {
            value: code.into(),
            ..Returned::default()
        }
    }

    /// The name of the program or the library that has called a stand-in.
    fn calling_file(&mut self, call: &Call) -> String {
        let client = self.clients.entry(call.process).or_default();
        let origin = self
            .origins
            .of(call, &mut client.threads, &self.settings.kit);
        // The first is the C library's `syscall`.
        match self.origins.stack(origin).native.get(1) {
            Some(code) => code
                .file
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            None => "the program".into(),
        }
    }

    /// Makes the process's mappings and their protection agree with its GPU.
    pub(super) fn update_memory(&mut self, call: &mut Call) -> Handled<()> {
        let client = self.clients.entry(call.process).or_default();
        let Some(gpu) = &mut client.gpu else {
            return Ok(());
        };
        if !client.is_comparing {
            client.guards.set(call, gpu.guards())?;
        }
        let may_race = !client.guards.is_empty() || gpu.has_pending_transfers();
        if may_race && self.settings.is_real_time && !client.has_transfers_trapped {
            client.has_transfers_trapped = true;
            call.trap_more(file_races::traps)?;
        }
        for remap in gpu.take_remaps() {
            let remapped = match remap {
                Remap::Map(span) => addresses::set_access(call, span, true),
                Remap::Unmap(span) => addresses::set_access(call, span, false),
            };
            if remapped == Err(Halt::Errno(libc::ENOMEM)) {
                self.is_short_of_memory = true;
                self.complaints
                    .add("the host refuses the program pinned memory; raise `ulimit -v`".into());
            }
            remapped?;
        }
        Ok(())
    }
}
