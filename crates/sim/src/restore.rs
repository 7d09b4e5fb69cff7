//! Restoring a backup into a new simulated cluster.

use recipe_core::ProtocolKind;
use recipe_replica::owner::Restorer;

use crate::directory::{Directory, found};
use crate::{Cluster, Disk, Guarantee, Op, Outcome, OwnerFiles, Settings, Violation};

impl Cluster {
    /// Runs `recipe restore` on a backup of the cluster that has this owner, and starts the new cluster.
    ///
    /// Only the latest cluster on a thread has its seals checked.
    pub fn restore(
        protocol: ProtocolKind,
        settings: Settings,
        owner: &OwnerFiles,
        backup: &[u8],
    ) -> Result<Cluster, Violation> {
        let refused = |error| {
            Violation::new(Guarantee::Durable, format!("a backup cannot be restored: {error}"))
        };
        let entropy = &mut recipe_core::Entropy::dangerous_from_seed(settings.seed ^ 1 << 63);
        let new = found(protocol.name(), &settings, Some(&owner.keys), entropy);
        let mut restorer = Restorer::new(&owner.keys, owner.charter.charter(), new, true, entropy)
            .map_err(refused)?;
        let checkpoint = restorer.feed(backup).map_err(refused)?;
        let directory = Directory::of(restorer.finish().map_err(refused)?);
        let mut cluster = Cluster::in_directory(protocol, settings, directory);
        for seat in cluster.all_seats() {
            *cluster.disk(seat) = Disk::holding(Restorer::FILE, checkpoint.clone());
        }
        cluster.start_owner(&[]);
        match cluster.run_until(|cluster| cluster.is_all_active()) {
            true => Ok(cluster),
            false => Err(cluster.stall("a restored cluster did not start")),
        }
    }

    /// The digest of the store, read at one seat.
    pub(crate) fn digest(&mut self) -> Result<i64, Violation> {
        match self.call(self.seats::<1>()[0], Op::Digest) {
            Outcome::Integer(digest) => Ok(digest),
            _ => Err(self.stall("a restored cluster did not serve")),
        }
    }
}
