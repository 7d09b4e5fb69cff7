//! The threads that carry out a replica's disk requests.

mod directory;
mod draft;
mod files;
mod inventory;
mod journal;
mod spare;
#[cfg(test)]
mod tests;
mod volume;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use recipe_replica::{DiskReply, DiskRequest, FileKind, FileName};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub use self::directory::DataDirectory;
use self::draft::DraftWriter;
use self::inventory::Inventory;
use self::journal::JournalWriter;
use self::spare::Spare;
pub use self::volume::{Access, Volume, VolumeFile};
use crate::worker::Worker;

/// How often the files are looked for.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(1);
/// A loss can be repaired in milliseconds, and neither an operator nor a scrape would see it.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(30);

/// Journal writes have a thread to themselves, so that they never wait behind a checkpoint. So do
/// removals, which can take seconds. Each thread keeps its requests in order. The replica bounds how
/// many reads and writes are outstanding.
pub(crate) struct Disk {
    /// First, so that it has ended before the last removals run. It is given no jobs.
    _inspector: Worker<()>,
    journal: Worker<DiskRequest>,
    removals: Worker<DiskRequest>,
    others: Worker<DiskRequest>,
    replies: UnboundedReceiver<DiskReply>,
    last_loss: Option<(String, Instant)>,
}

/// What the threads share.
struct Shared {
    volume: Arc<dyn Volume>,
    spare: Spare,
    inventory: Inventory,
    replies: UnboundedSender<DiskReply>,
}

impl Disk {
    /// `journal_bytes` is the length at which the replica starts to replace a journal.
    pub fn start(volume: Arc<dyn Volume>, journal_bytes: u64) -> io::Result<Self> {
        let (sender, replies) = unbounded_channel();
        let (spare, inventory) = (Spare::new(journal_bytes), Inventory::default());
        let shared = Arc::new(Shared { volume, spare, inventory, replies: sender });
        let spawn = |name: &str| {
            let shared = Arc::clone(&shared);
            Worker::start(name, move |requests| shared.serve(&requests))
        };
        let (journal, removals, others) = (spawn("journal")?, spawn("removals")?, spawn("disk")?);
        let inspector = Worker::start("inspector", move |end| shared.inspect_until(&end))?;
        Ok(Disk { _inspector: inspector, journal, removals, others, replies, last_loss: None })
    }

    pub fn submit(&self, request: DiskRequest) {
        let worker = match &request {
            DiskRequest::Write { file, .. } if file.kind == FileKind::Journal => &self.journal,
            DiskRequest::Remove { .. } => &self.removals,
            _ => &self.others,
        };
        worker.submit(request);
    }

    /// A reply, if one has come. Otherwise the task is woken for the next.
    pub fn take_reply(&mut self, cx: &mut Context<'_>) -> Option<DiskReply> {
        let Poll::Ready(reply) = self.replies.poll_recv(cx) else { return None };
        if let Some(DiskReply::Lost(what)) = &reply {
            self.last_loss = Some((what.clone(), Instant::now()));
        }
        reply
    }

    /// What was lately lost, even if it has been written again.
    pub fn recent_loss(&self) -> Option<String> {
        let (what, _) = self.last_loss.as_ref().filter(|(_, at)| at.elapsed() < LOSS_SHOWN_FOR)?;
        Some(what.clone())
    }
}

impl Shared {
    /// Ends at the first failure: after a failed write or sync, a later sync that succeeds would vouch
    /// for bytes that are lost.
    fn serve(&self, requests: &Receiver<DiskRequest>) {
        let mut writers = (JournalWriter::new(), DraftWriter::default());
        for request in requests {
            let Some(reply) = self.execute(&mut writers, &request).transpose() else {
                continue;
            };
            let reply = reply.or_else(|error| self.pass_over_loss(&request, error));
            let failed = reply.is_err();
            let reply = reply.unwrap_or_else(|error| {
                let (verb, path) = describe(&*self.volume, &request);
                DiskReply::Failed(format!("cannot {verb} {}: {error}", path.display()))
            });
            if self.replies.send(reply).is_err() || failed {
                return;
            }
        }
    }

    fn execute(
        &self,
        (journal, draft): &mut (JournalWriter, DraftWriter),
        request: &DiskRequest,
    ) -> io::Result<Option<DiskReply>> {
        let Shared { spare, inventory, .. } = self;
        let volume = &*self.volume;
        Ok(Some(match *request {
            DiskRequest::List => {
                let files = files::list(volume)?;
                files.iter().try_for_each(|&file| inventory.add(volume, file))?;
                DiskReply::Listed(files)
            }
            DiskRequest::Read { file, offset, len } => {
                DiskReply::Read(volume.open(file, Access::Read)?.read(offset, len)?)
            }
            DiskRequest::Write { file, offset, ref bytes } if file.kind == FileKind::Journal => {
                journal.write(volume, spare, file, offset, bytes)?;
                if offset == 0 {
                    inventory.add(volume, file)?;
                }
                DiskReply::Written(file)
            }
            DiskRequest::Write { file, offset, ref bytes } => {
                draft.write(volume, file, offset, bytes)?;
                DiskReply::Written(file)
            }
            DiskRequest::Publish { number } => {
                draft.publish(volume, number)?;
                inventory.add(volume, FileName { kind: FileKind::Checkpoint, number })?;
                DiskReply::Published
            }
            DiskRequest::Remove { ref files } => {
                inventory.forget(files);
                files::remove(volume, spare, files);
                return Ok(None);
            }
        }))
    }

    /// A write that finds its file or the directory gone is a loss, and no failure. Once the replica
    /// has heard of the loss, the usual reply counts for nothing, and only lets it go on.
    fn pass_over_loss(&self, request: &DiskRequest, error: io::Error) -> io::Result<DiskReply> {
        let (file, reply) = match *request {
            _ if error.kind() != ErrorKind::NotFound => return Err(error),
            DiskRequest::Write { file, .. } => (file, DiskReply::Written(file)),
            DiskRequest::Publish { number } => {
                (FileName { kind: FileKind::Draft, number }, DiskReply::Published)
            }
            _ => return Err(error),
        };
        // Without a directory the next write would fail in the same way, for ever.
        self.volume.reclaim()?;
        let loss = self.inventory.find_loss(&*self.volume)?;
        let loss = loss.unwrap_or_else(|| format!("{file} was deleted while it was written"));
        let _ = self.replies.send(DiskReply::Lost(loss));
        Ok(reply)
    }

    fn inspect_until(&self, end: &Receiver<()>) {
        while end.recv_timeout(INSPECTION_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let reply = match self.inventory.find_loss(&*self.volume) {
                Ok(None) => continue,
                Ok(Some(loss)) => DiskReply::Lost(loss),
                Err(error) => DiskReply::Failed(error.to_string()),
            };
            let _ = self.replies.send(reply);
        }
    }
}

fn describe(volume: &dyn Volume, request: &DiskRequest) -> (&'static str, PathBuf) {
    match *request {
        DiskRequest::List => ("list", volume.path().into()),
        DiskRequest::Read { file, .. } => ("read", path_of(volume, file)),
        DiskRequest::Write { file, .. } => ("write", path_of(volume, file)),
        DiskRequest::Publish { number } => {
            let kind = FileKind::Draft;
            ("publish", path_of(volume, FileName { kind, number }))
        }
        DiskRequest::Remove { .. } => ("trim", volume.path().into()),
    }
}

fn path_of(volume: &dyn Volume, file: FileName) -> PathBuf {
    volume.path().join(file.to_string())
}
