//! A process touches memory that it may not: a device's, or guarded pages.

use understudy_model::cpu::Span;
use understudy_model::gds::gpu::host::Host;
use understudy_model::gds::gpu::{Event, Protection};

use super::server::Server;
use crate::process::{Call, Handled};

impl Server {
    /// Says whether the thread is to try again.
    pub(super) fn on_page_fault(&mut self, call: &mut Call, address: u64) -> bool {
        let Some(client) = self.clients.get_mut(&call.process) else {
            return false;
        };
        let byte = Span::new(address, 1);
        if let Some(guard) = client.guards.against(byte, true) {
            call.inject_at(client.gate);
            // The signal does not say whether it writes.
            let is_surely_write = guard.protection == Protection::ReadOnly;
            return self.on_touch(call, byte, is_surely_write).is_ok();
        }
        let fault = Some((call.tid, address));
        if client
            .gpu
            .as_ref()
            .is_some_and(|gpu| gpu.is_shared(address))
            && client.retried_fault != fault
        {
            client.retried_fault = fault;
            return true;
        }
        let misuse = self.with_gpu(call, 0, |gpu, host| gpu.touched(address, || host.origin()));
        if let Some(misuse) = misuse.flatten() {
            self.record(call, Event::Misuse(misuse));
        }
        false
    }

    /// Afterwards the process can reach the span.
    pub(super) fn on_touch(&mut self, call: &mut Call, span: Span, writes: bool) -> Handled<()> {
        self.with_gpu(call, 0, |gpu, host| gpu.host_touches(host, span, writes));
        self.update_memory(call)
    }
}
