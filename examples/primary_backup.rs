//! A whole protocol, with the whole command line: primary-backup replication.
//!
//! ```sh
//! cargo run --release --example primary_backup -- up demo
//! ```
//!
//! `docs/tutorial.md` builds it step by step.

use std::collections::BTreeMap;

use recipe_sdk::prelude::*;

/// What the primary knows of each backup. At a backup it is empty.
struct PrimaryBackup {
    backups: BTreeMap<Seat, Backup>,
}

#[derive(Default)]
struct Backup {
    sent: Index,
    synced: Index,
    told_committed: Index,
}

#[message]
enum Message {
    Entries { entries: Vec<Entry>, committed: Index },
    Synced(Index),
}

impl Protocol for PrimaryBackup {
    type Message = Message;
    const NAME: &'static str = "primary-backup";

    fn start(cx: &mut Context<Self>) -> Self {
        let backups = cx.peers().iter().filter(|_| cx.is_coordinator());
        PrimaryBackup { backups: backups.map(|seat| (seat, Backup::default())).collect() }
    }

    fn on_request(&mut self, batch: Batch, cx: &mut Context<Self>) {
        cx.append(Entry { rank: 0, batch });
    }

    fn on_message(&mut self, from: Seat, message: Message, cx: &mut Context<Self>) {
        match message {
            Message::Entries { entries, committed } => {
                if let Some(last) = entries.into_iter().map(|entry| cx.append(entry)).max() {
                    cx.send(from, Message::Synced(last));
                }
                cx.commit(committed.min(cx.last_index()));
            }
            Message::Synced(index) => self.backups.entry(from).or_default().synced = index,
        }
    }

    fn on_flush(&mut self, cx: &mut Context<Self>) {
        if !cx.is_coordinator() {
            return;
        }
        let copies = self.backups.values().map(|backup| backup.synced).chain([cx.synced()]);
        cx.commit(cx.reached_by_quorum(copies));

        let committed = cx.committed();
        for (&seat, backup) in &mut self.backups {
            while cx.has_room(seat)
                && (backup.sent, backup.told_committed) != (cx.last_index(), committed)
            {
                let Some(entries) = cx.entries_after(backup.sent) else { break };
                backup.sent += entries.len() as Index;
                backup.told_committed = committed;
                cx.send_unsynced(seat, Message::Entries { entries, committed });
            }
        }
    }
}

fn main() -> ExitCode {
    CommandLine::new().protocol::<PrimaryBackup>().run()
}

#[test]
fn conforms() {
    conformance::<PrimaryBackup>();
}
