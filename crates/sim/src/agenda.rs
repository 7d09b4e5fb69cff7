//! What is to happen in a simulated cluster, and when.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use recipe_core::transport::Route;
use recipe_replica::{DiskReply, DiskRequest};

use crate::clients::Traffic;
use crate::host::Packet;

/// Something for one process to handle.
pub(crate) enum Input {
    Frame(Route, Bytes),
    Disk(DiskReply),
    Client(usize, Traffic),
}

pub(crate) enum Task {
    Tick(usize),
    Step(usize),
    Arrive(Packet),
    FinishDisk(usize, DiskRequest),
    Deliver(usize, Input),
    ToClient(usize, Traffic),
}

/// What is to happen, in order of time and then of being added.
#[derive(Default)]
pub(crate) struct Agenda {
    tasks: BTreeMap<(Duration, u64), Task>,
    added: u64,
}

impl Agenda {
    pub fn add(&mut self, at: Duration, task: Task) {
        self.added += 1;
        self.tasks.insert((at, self.added), task);
    }

    pub fn take_due(&mut self, until: Duration) -> Option<(Duration, Task)> {
        let ((at, _), task) =
            self.tasks.first_entry().filter(|first| first.key().0 <= until)?.remove_entry();
        Some((at, task))
    }
}
